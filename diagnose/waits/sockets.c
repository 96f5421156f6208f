#include "diagnose/waits/sockets.h"

#include "base/scope.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/xattr.h>

uint64_t network_of(pid_t tid)
{
    SCOPED(free_memory) char *link = proc_read_link("%d/ns/net", tid);
    return link ? strtoull(link + strcspn(link, "0123456789"), NULL, 10) : 0;
}

struct inet_socket {
    const char *local, *remote; /* kept text: equal addresses are equal pointers */
    uint64_t state;
};

/* /proc/net spells an address as 32-bit words in hex. IPv4 within IPv6 is given as IPv4, as its peer has it.
 */
static const char *spell_address(struct dump_context *context, const char *hex, unsigned port)
{
    struct in6_addr address = {0};
    size_t words = strlen(hex) / 8;
    for (size_t i = 0; i < words; i++)
        sscanf(hex + 8 * i, "%8" SCNx32, &address.s6_addr32[i]);
    char text[INET6_ADDRSTRLEN];
    if (words > 1 && !IN6_IS_ADDR_V4MAPPED(&address))
        return context_format(context, "[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof text), port);
    return context_format(context, "%s:%u",
                          inet_ntop(AF_INET, &address.s6_addr32[words > 1 ? 3 : 0], text, sizeof text), port);
}

static struct cache_key socket_of(uint64_t inode)
{
    return (struct cache_key){"socket", inode, 0};
}

/* The ends, in one network namespace. */
static struct cache_key connection_of(struct dump_context *context, uint64_t network, const char *local,
                                      const char *remote)
{
    return (struct cache_key){"connection", network,
                              (uintptr_t)context_format(context, "%s %s", local, remote)};
}

static void learn_row(struct dump_context *context, uint64_t network, const char *line, bool is_tcp)
{
    char local[33], remote[33];
    unsigned local_port, remote_port;
    uint64_t state, inode;
    if (sscanf(line, "%*s %32[0-9A-F]:%x %32[0-9A-F]:%x %" SCNx64 " %*s %*s %*s %*s %*s %" SCNu64, local,
               &local_port, remote, &remote_port, &state, &inode) != 6 ||
        inode == 0)
        return;
    struct inet_socket row = {spell_address(context, local, local_port),
                              spell_address(context, remote, remote_port), state};
    cache_store(context, socket_of(inode), &row, sizeof row);
    if (is_tcp)
        cache_store(context, connection_of(context, network, row.local, row.remote), &inode, sizeof inode);
}

/* Reads the tables of `protocol`, "tcp" or "udp", once for each network namespace; returns its number. */
static uint64_t learn_tables(struct dump_context *context, pid_t tid, const char *protocol)
{
    uint64_t network = network_of(tid);
    bool is_tcp = strcmp(protocol, "tcp") == 0;
    struct cache_key key = {"socket tables", network, is_tcp};
    if (cache_find(context, key))
        return network;
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        SCOPED(free_memory) char *table = proc_read("%d/net/%s%s", tid, protocol, is_ipv6 ? "6" : "");
        for (char *rest = table, *line; (line = strsep(&rest, "\n"));)
            learn_row(context, network, line, is_tcp);
    }
    cache_store(context, key, "", 1);
    return network;
}

static struct socket_facts examine_inet(struct dump_context *context, const struct dump_thread *thread,
                                        const char *protocol, uint64_t inode)
{
    uint64_t network = learn_tables(context, thread->tid, protocol);
    const struct inet_socket *row = cache_find(context, socket_of(inode));
    if (!row)
        return (struct socket_facts){.text = context_format(context, "%s socket", protocol)};
    if (text_ends_with(row->remote, ":0"))
        return (struct socket_facts){.text =
                                         context_format(context, "%s %s, listening", protocol, row->local)};
    const uint64_t *peer = cache_find(context, connection_of(context, network, row->remote, row->local));
    return (struct socket_facts){
        .text = context_format(context, "%s %s%s", protocol, row->remote,
                               row->state == TCP_SYN_SENT ? ", connecting" : ""),
        .peer_inode = peer && strcmp(protocol, "tcp") == 0 ? *peer : 0,
        .is_network = true,
    };
}

struct socket_facts socket_examine(struct dump_context *context, const struct dump_thread *thread, int fd,
                                   uint64_t inode)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, fd);
    if (getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) < 0)
        return (struct socket_facts){.text = "socket"};
    for (char *letter = protocol; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (text_starts_with(protocol, "unix"))
        return unix_socket_examine(context, thread->tid, inode);
    if (strstr(protocol, "tcp") || text_starts_with(protocol, "udp"))
        return examine_inet(context, thread, strstr(protocol, "tcp") ? "tcp" : "udp", inode);
    return (struct socket_facts){.text = context_format(context, "%s socket", protocol)};
}
