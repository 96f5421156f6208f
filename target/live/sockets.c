#include "target/live/sockets.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/live/proc_text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

enum { ANSWER_BYTES = 32768 };

/* /proc/net spells an address as 32-bit words in hex. IPv4 within IPv6 becomes IPv4, as the peer shows it. */
static char *format_address(const char *hex, unsigned port)
{
    struct in6_addr address = {0};
    size_t words = strlen(hex) / 8;
    for (size_t i = 0; i < words; i++)
        sscanf(hex + 8 * i, "%8" SCNx32, &address.s6_addr32[i]);
    char text[INET6_ADDRSTRLEN];
    if (words > 1 && !IN6_IS_ADDR_V4MAPPED(&address))
        return text_format("[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof text), port);
    return text_format("%s:%u", inet_ntop(AF_INET, &address.s6_addr32[words > 1 ? 3 : 0], text, sizeof text),
                       port);
}

static void visit_table(pid_t tid, const char *name, socket_visitor *visit, void *context)
{
    SCOPED(free_memory) char *table = proc_read("%d/net/%s", tid, name);
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        char local_hex[33], remote_hex[33];
        unsigned local_port, remote_port, state;
        uint64_t inode;
        if (sscanf(line, "%*s %32[0-9A-F]:%x %32[0-9A-F]:%x %x %*s %*s %*s %*s %*s %" SCNu64, local_hex,
                   &local_port, remote_hex, &remote_port, &state, &inode) != 6 ||
            inode == 0)
            continue;
        SCOPED(free_memory) char *local = format_address(local_hex, local_port);
        SCOPED(free_memory) char *remote = remote_port ? format_address(remote_hex, remote_port) : NULL;
        visit(context, &(struct socket_entry){.inode = inode,
                                              .local = local,
                                              .remote = remote,
                                              .is_stream = text_starts_with(name, "tcp"),
                                              .is_listening = !remote,
                                              .is_connecting = state == TCP_SYN_SENT});
    }
}

/* An abstract name begins with a zero byte. */
static char *format_unix_name(const char *bytes, int size)
{
    return *bytes ? text_format("%.*s", size, bytes) : text_format("@%.*s", size - 1, bytes + 1);
}

static void visit_unix_socket(struct nlmsghdr *header, socket_visitor *visit, void *context)
{
    struct unix_diag_msg *answer = NLMSG_DATA(header);
    SCOPED(free_memory) char *name = NULL;
    uint32_t peer_inode = 0;
    int left = (int)NLMSG_PAYLOAD(header, sizeof *answer);
    for (struct rtattr *field = (struct rtattr *)(answer + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == UNIX_DIAG_PEER)
            memcpy(&peer_inode, RTA_DATA(field), sizeof peer_inode);
        if (field->rta_type == UNIX_DIAG_NAME && RTA_PAYLOAD(field) > 0 && !name)
            name = format_unix_name(RTA_DATA(field), (int)RTA_PAYLOAD(field));
    }
    visit(context, &(struct socket_entry){.inode = answer->udiag_ino,
                                          .peer_inode = peer_inode,
                                          .local = name,
                                          .is_stream = answer->udiag_type != SOCK_DGRAM,
                                          .is_listening = answer->udiag_state == TCP_LISTEN});
}

struct netlink_job {
    pid_t tid;
    int netlink;
};

/* Without the right to enter the namespace, the socket asks about ours. */
static void *enter_and_open_netlink(void *data)
{
    struct netlink_job *job = data;
    SCOPED(free_memory) char *path = text_format("/proc/%d/ns/net", job->tid);
    SCOPED(close_fd) int namespace = open(path, O_RDONLY | O_CLOEXEC);
    setns(namespace, CLONE_NEWNET);
    job->netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return NULL;
}

/* In a thread of its own, so that the caller stays in our namespace. */
static int open_netlink_in_namespace_of(pid_t tid)
{
    struct netlink_job job = {tid, -1};
    pthread_t thread;
    if (pthread_create(&thread, NULL, enter_and_open_netlink, &job) == 0)
        pthread_join(thread, NULL);
    return job.netlink;
}

/* /proc does not show a Unix socket's peer; sock_diag does. All sockets are asked for at once, since the
 * kernel searches through them all for each single one. */
static void visit_unix_sockets(pid_t tid, socket_visitor *visit, void *context)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = AF_UNIX,
         .udiag_states = UINT32_MAX,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER},
    };
    SCOPED(close_fd) int netlink = open_netlink_in_namespace_of(tid);
    SCOPED(free_memory) struct nlmsghdr *answer = allocate(ANSWER_BYTES, 1);
    if (send(netlink, &request, sizeof request, 0) < 0)
        return;
    /* Each part of the answer is ready by the time that the one before has been taken. */
    for (ssize_t left; (left = recv(netlink, answer, ANSWER_BYTES, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *header = answer; NLMSG_OK(header, left); header = NLMSG_NEXT(header, left))
            if (header->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                visit_unix_socket(header, visit, context);
}

void proc_visit_sockets(pid_t tid, enum socket_protocol protocol, socket_visitor *visit, void *context)
{
    if (protocol == SOCKET_UNIX) {
        visit_unix_sockets(tid, visit, context);
    } else {
        visit_table(tid, protocol == SOCKET_TCP ? "tcp" : "udp", visit, context);
        visit_table(tid, protocol == SOCKET_TCP ? "tcp6" : "udp6", visit, context);
    }
}

bool proc_unix_socket_is_stream(pid_t tid, uint64_t inode)
{
    SCOPED(free_memory) char *table = proc_read("%d/net/unix", tid);
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        char type[8], number[24];
        if (sscanf(line, "%*s %*s %*s %*s %7s %*s %23s", type, number) == 2 &&
            strtoull(number, NULL, 10) == inode)
            return strtoul(type, NULL, 16) == SOCK_STREAM;
    }
    return false;
}
