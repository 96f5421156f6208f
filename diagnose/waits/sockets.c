#include "diagnose/waits/sockets.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/un.h>
#include <sys/xattr.h>

struct unix_socket {
    uint32_t inode, peer_inode;
    bool is_listening, is_stream;
    char name[sizeof(struct sockaddr_un)];
};

static void read_unix_attributes(const struct nlmsghdr *header, struct unix_socket *found)
{
    struct unix_diag_msg *answer = NLMSG_DATA(header);
    found->is_listening = answer->udiag_state == TCP_LISTEN;
    found->is_stream = answer->udiag_type != SOCK_DGRAM;
    size_t left = header->nlmsg_len - NLMSG_LENGTH(sizeof *answer);
    for (struct rtattr *field = (struct rtattr *)(answer + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == UNIX_DIAG_PEER)
            memcpy(&found->peer_inode, RTA_DATA(field), sizeof found->peer_inode);
        if (field->rta_type == UNIX_DIAG_NAME) {
            memcpy(found->name, RTA_DATA(field), MIN(RTA_PAYLOAD(field), sizeof found->name - 1));
            found->name[0] = found->name[0] ?: '@';
        }
    }
}

static void ask_about_unix(int netlink, struct unix_socket *found)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = found->inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct nlmsghdr answer[64];
    if (send(netlink, &request, sizeof request, 0) > 0 &&
        recv(netlink, answer, sizeof answer, MSG_DONTWAIT) > 0 && answer->nlmsg_type == SOCK_DIAG_BY_FAMILY)
        read_unix_attributes(answer, found);
}

struct unix_errand {
    pid_t tid;
    struct unix_socket socket;
};

/* Without the right to, we stay where we are, and then find no socket of that inode. */
static void enter_network_of(pid_t tid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/net", tid);
    SCOPED(close_fd) int namespace = open(path, O_RDONLY | O_CLOEXEC);
    setns(namespace, CLONE_NEWNET);
}

/* Runs as an errand, so that stakeout itself never enters a target's namespace. */
static void find_unix(void *data)
{
    struct unix_errand *request = data;
    enter_network_of(request->tid);
    SCOPED(close_fd) int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    ask_about_unix(netlink, &request->socket);
    struct unix_socket peer = {.inode = request->socket.peer_inode};
    if (peer.inode && !request->socket.name[0]) {
        ask_about_unix(netlink, &peer);
        memcpy(request->socket.name, peer.name, sizeof peer.name);
    }
}

static struct socket_facts examine_unix(struct inquiry *inquiry, const struct examined_thread *thread,
                                        uint64_t inode)
{
    struct unix_errand request = {.tid = thread->tid, .socket.inode = (uint32_t)inode};
    const struct unix_socket *found = &request.socket;
    errand_run(&inquiry->errands, thread->pid, find_unix, &request, sizeof request);
    return (struct socket_facts){
        .words = inquiry_text(inquiry, "unix %s%s", found->name[0] ? found->name : "socket",
                              found->is_listening ? ", listening" : ""),
        .peer_inode = found->is_stream ? found->peer_inode : 0,
    };
}

struct inet_socket {
    const char *local, *remote; /* kept text: equal addresses are equal pointers */
    uint64_t state;
};

/* /proc/net spells an address as 32-bit words in hex. IPv4 within IPv6 is given as IPv4, as its peer has it.
 */
static const char *spell_address(struct inquiry *inquiry, const char *hex, unsigned port)
{
    struct in6_addr address = {0};
    size_t words = strlen(hex) / 8;
    for (size_t i = 0; i < words; i++)
        sscanf(hex + 8 * i, "%8" SCNx32, &address.s6_addr32[i]);
    char text[INET6_ADDRSTRLEN];
    if (words > 1 && !IN6_IS_ADDR_V4MAPPED(&address))
        return inquiry_text(inquiry, "[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof text), port);
    return inquiry_text(inquiry, "%s:%u",
                        inet_ntop(AF_INET, &address.s6_addr32[words > 1 ? 3 : 0], text, sizeof text), port);
}

static struct question socket_of(uint64_t inode)
{
    return (struct question){"socket", inode, 0};
}

/* The ends, in one network namespace. */
static struct question connection_of(struct inquiry *inquiry, uint64_t network, const char *local,
                                     const char *remote)
{
    return (struct question){"connection", network, (uintptr_t)inquiry_text(inquiry, "%s %s", local, remote)};
}

static void learn_row(struct inquiry *inquiry, uint64_t network, const char *line, bool is_tcp)
{
    char local[33], remote[33];
    unsigned local_port, remote_port;
    uint64_t state, inode;
    if (sscanf(line, "%*s %32[0-9A-F]:%x %32[0-9A-F]:%x %" SCNx64 " %*s %*s %*s %*s %*s %" SCNu64, local,
               &local_port, remote, &remote_port, &state, &inode) != 6 ||
        inode == 0)
        return;
    struct inet_socket row = {spell_address(inquiry, local, local_port),
                              spell_address(inquiry, remote, remote_port), state};
    inquiry_remember(inquiry, socket_of(inode), &row, sizeof row);
    if (is_tcp)
        inquiry_remember(inquiry, connection_of(inquiry, network, row.local, row.remote), &inode,
                         sizeof inode);
}

/* Reads the tables of `protocol`, "tcp" or "udp", once for each network namespace; returns its number. */
static uint64_t learn_tables(struct inquiry *inquiry, pid_t tid, const char *protocol)
{
    SCOPED(free_memory) char *link = proc_read_link("%d/ns/net", tid);
    uint64_t network = link ? strtoull(link + strcspn(link, "0123456789"), NULL, 10) : 0;
    bool is_tcp = strcmp(protocol, "tcp") == 0;
    struct question question = {"socket tables", network, is_tcp};
    if (inquiry_recall(inquiry, question))
        return network;
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        SCOPED(free_memory) char *table = proc_read("%d/net/%s%s", tid, protocol, is_ipv6 ? "6" : "");
        for (char *rest = table, *line; (line = strsep(&rest, "\n"));)
            learn_row(inquiry, network, line, is_tcp);
    }
    inquiry_remember(inquiry, question, "", 1);
    return network;
}

static struct socket_facts examine_inet(struct inquiry *inquiry, const struct examined_thread *thread,
                                        const char *protocol, uint64_t inode)
{
    uint64_t network = learn_tables(inquiry, thread->tid, protocol);
    const struct inet_socket *row = inquiry_recall(inquiry, socket_of(inode));
    if (!row)
        return (struct socket_facts){.words = inquiry_text(inquiry, "%s socket", protocol)};
    if (text_ends_with(row->remote, ":0"))
        return (struct socket_facts){.words =
                                         inquiry_text(inquiry, "%s %s, listening", protocol, row->local)};
    const uint64_t *peer = inquiry_recall(inquiry, connection_of(inquiry, network, row->remote, row->local));
    return (struct socket_facts){
        .words = inquiry_text(inquiry, "%s %s%s", protocol, row->remote,
                              row->state == TCP_SYN_SENT ? ", connecting" : ""),
        .peer_inode = peer && strcmp(protocol, "tcp") == 0 ? *peer : 0,
        .is_network = true,
    };
}

struct socket_facts socket_examine(struct inquiry *inquiry, const struct examined_thread *thread, int fd,
                                   uint64_t inode)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, fd);
    if (getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) < 0)
        return (struct socket_facts){.words = "socket"};
    for (char *letter = protocol; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (text_starts_with(protocol, "unix"))
        return examine_unix(inquiry, thread, inode);
    if (strstr(protocol, "tcp") || text_starts_with(protocol, "udp"))
        return examine_inet(inquiry, thread, strstr(protocol, "tcp") ? "tcp" : "udp", inode);
    return (struct socket_facts){.words = inquiry_text(inquiry, "%s socket", protocol)};
}
