/* /proc does not show a Unix socket's peer; sock_diag does. All sockets are asked for at once, since the
 * kernel searches through them all for each single one. */
#include "diagnose/waits/sockets.h"

#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

enum { ANSWER_BYTES = 32768 };

struct unix_socket {
    const char *name; /* or NULL */
    uint32_t peer_inode;
    uint16_t is_listening, is_stream;
};

static struct cache_key unix_socket_of(uint64_t inode)
{
    return (struct cache_key){"unix socket", inode, 0};
}

/* An abstract name begins with a zero byte. */
static const char *spell_name(struct dump_context *context, const char *bytes, int size)
{
    return *bytes ? context_format(context, "%.*s", size, bytes)
                  : context_format(context, "@%.*s", size - 1, bytes + 1);
}

static void learn_socket(struct dump_context *context, struct nlmsghdr *header)
{
    struct unix_diag_msg *answer = NLMSG_DATA(header);
    struct unix_socket found = {.is_listening = answer->udiag_state == TCP_LISTEN,
                                .is_stream = answer->udiag_type != SOCK_DGRAM};
    int left = (int)NLMSG_PAYLOAD(header, sizeof *answer);
    for (struct rtattr *field = (struct rtattr *)(answer + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == UNIX_DIAG_PEER)
            memcpy(&found.peer_inode, RTA_DATA(field), sizeof found.peer_inode);
        if (field->rta_type == UNIX_DIAG_NAME && RTA_PAYLOAD(field) > 0)
            found.name = spell_name(context, RTA_DATA(field), (int)RTA_PAYLOAD(field));
    }
    cache_store(context, unix_socket_of(answer->udiag_ino), &found, sizeof found);
}

struct entry_request {
    pid_t tid;
    int netlink;
};

/* A thread of its own, which ends in the target's namespace. Without the right to enter, we ask in ours. */
static void *open_netlink(void *data)
{
    struct entry_request *request = data;
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/net", request->tid);
    SCOPED(close_fd) int namespace = open(path, O_RDONLY | O_CLOEXEC);
    setns(namespace, CLONE_NEWNET);
    request->netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return NULL;
}

static int netlink_beside(pid_t tid)
{
    struct entry_request request = {tid, -1};
    pthread_t thread;
    if (pthread_create(&thread, NULL, open_netlink, &request) == 0)
        pthread_join(thread, NULL);
    return request.netlink;
}

static void learn_sockets(struct dump_context *context, pid_t tid)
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
    SCOPED(close_fd) int netlink = netlink_beside(tid);
    SCOPED(free_memory) struct nlmsghdr *answer = allocate(ANSWER_BYTES, 1);
    if (send(netlink, &request, sizeof request, 0) < 0)
        return;
    /* Each part of the answer is ready by the time that the one before has been taken. */
    for (ssize_t left; (left = recv(netlink, answer, ANSWER_BYTES, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *header = answer; NLMSG_OK(header, left); header = NLMSG_NEXT(header, left))
            if (header->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                learn_socket(context, header);
}

struct socket_facts unix_socket_examine(struct dump_context *context, pid_t tid, uint64_t inode)
{
    struct cache_key key = {"unix sockets", network_of(tid), 0};
    if (!cache_find(context, key)) {
        learn_sockets(context, tid);
        cache_store(context, key, "", 1);
    }
    const struct unix_socket *found = cache_find(context, unix_socket_of(inode));
    if (!found)
        return (struct socket_facts){.text = "unix socket"};
    const struct unix_socket *peer = cache_find(context, unix_socket_of(found->peer_inode));
    const char *name = found->name ?: peer && found->peer_inode ? peer->name : NULL;
    return (struct socket_facts){
        .text =
            context_format(context, "unix %s%s", name ?: "socket", found->is_listening ? ", listening" : ""),
        .peer_inode = found->is_stream ? found->peer_inode : 0,
    };
}
