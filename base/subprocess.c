#include "base/subprocess.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define EXIT_WITHIN_NS NS_PER_S
enum { REAP_PERIOD_US = 100 };

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_MOST_FDS * sizeof(int))];
};

/* Children that were killed, and not yet reaped. One that waits for a dead file server can outlast
 * SIGKILL. */
static pid_t *killed;
static size_t killed_count;

void subprocess_message_clear(struct subprocess_message *message)
{
    for (size_t i = 0; i < MESSAGE_MOST_FDS; i++)
        close_fd(&message->fds[i]);
    free(message->body);
    *message = NO_MESSAGE;
}

/* On the socket, a message is its size and then its body. */
static bool send_message(int socket, struct bytes body, const int *fds, size_t fd_count, int flags)
{
    uint32_t size = body.size;
    struct iovec parts[] = {{&size, sizeof size}, {(void *)body.at, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union control control = {.bytes = {0}};
    if (fd_count > 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof *fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
    if (sent < (ssize_t)sizeof size)
        return false;
    /* SIGSTOP cuts a long transfer short. */
    for (bytes_take(&body, sent - sizeof size); body.size > 0; bytes_take(&body, sent))
        if ((sent = TEMP_FAILURE_RETRY(send(socket, body.at, body.size, flags | MSG_NOSIGNAL))) < 0)
            return false;
    return true;
}

static ssize_t receive_size(int socket, struct subprocess_message *message, int flags)
{
    union control control;
    struct iovec rest = {(char *)&message->size + message->received,
                         sizeof message->size - message->received};
    struct msghdr header = {
        .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t got = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
    if (got > 0 && CMSG_FIRSTHDR(&header))
        memcpy(message->fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return got;
}

static ssize_t receive_body(int socket, struct subprocess_message *message, int flags)
{
    size_t have = message->received - sizeof message->size;
    /* The size may be nonsense. Unlike allocate(), malloc() may fail. */
    message->body = message->body ?: malloc(message->size);
    return message->body ? recv(socket, message->body + have, message->size - have, flags) : 0;
}

static enum subprocess_status receive_message(int socket, struct subprocess_message *message, int flags)
{
    while (message->received < sizeof message->size + message->size) {
        ssize_t got = message->received < sizeof message->size ? receive_size(socket, message, flags)
                                                               : receive_body(socket, message, flags);
        if (got > 0)
            message->received += got;
        else if (got == 0 || errno != EINTR)
            return got < 0 && errno == EAGAIN ? SUBPROCESS_BUSY : SUBPROCESS_DIED;
    }
    return SUBPROCESS_REPLIED;
}

/* Ctrl-C reaches the whole process group, and the parent still needs the child's answers afterwards. */
static void block_terminal_signals(sigset_t *previous)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&blocked, signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

/* The parent's handlers are not for the child, whose crash is expected and needs no core file. */
static void die_quietly_on_faults(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal(signals[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

static void serve(int socket, subprocess_handler *handle, void *context)
{
    die_quietly_on_faults();
    /* For libdebuginfod's progress, and the sanitizers' reports. */
    close_all_but(&socket, 1, true);
    for (struct subprocess_message request = NO_MESSAGE;
         receive_message(socket, &request, 0) == SUBPROCESS_REPLIED; subprocess_message_clear(&request))
        handle(context, socket, &request);
}

bool subprocess_start(struct subprocess *child, const char *name, subprocess_handler *handle, void *context)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return false;
    SCOPED(close_fd) int parents_socket = sockets[0];
    SCOPED(close_fd) int childs_socket = sockets[1];
    sigset_t previous;
    block_terminal_signals(&previous);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, name);
        close_fd(&parents_socket);
        if (getppid() == parent)
            serve(childs_socket, handle, context);
        _exit(EXIT_SUCCESS);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (pid > 0)
        *child = (struct subprocess){pid, take_fd(&parents_socket), NO_MESSAGE, .cpu = -1};
    return pid > 0;
}

static void reap_ended(void)
{
    for (size_t i = killed_count; i-- > 0;)
        if (waitpid(killed[i], NULL, WNOHANG) != 0)
            killed[i] = killed[--killed_count];
}

void subprocess_kill(struct subprocess *child)
{
    if (!child->pid)
        return;
    reap_ended();
    /* Where SIGCHLD is ignored, the id of a child that has ended is free for another process. */
    if (waitpid(child->pid, NULL, WNOHANG) == 0 && kill(child->pid, SIGKILL) == 0)
        *APPEND(killed, killed_count) = child->pid;
    close(child->socket);
    subprocess_message_clear(&child->reply);
    *child = (struct subprocess){0};
}

int subprocess_reap(struct subprocess *child)
{
    int status = 0;
    for (uint64_t end_ns = monotonic_ns() + EXIT_WITHIN_NS;
         waitpid(child->pid, &status, WNOHANG) == 0 && monotonic_ns() < end_ns;)
        usleep(REAP_PERIOD_US);
    subprocess_kill(child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

void subprocess_reap_killed(void)
{
    for (uint64_t end_ns = monotonic_ns() + EXIT_WITHIN_NS; killed_count && monotonic_ns() < end_ns;) {
        usleep(REAP_PERIOD_US);
        reap_ended();
    }
}

bool subprocess_request(struct subprocess *child, struct bytes body, const int *fds, size_t fd_count)
{
    return send_message(child->socket, body, fds, fd_count, MSG_DONTWAIT);
}

void subprocess_reply(int socket, struct bytes body, const int *fds, size_t fd_count)
{
    /* Otherwise the parent would wait for it. */
    if (!send_message(socket, body, fds, fd_count, 0))
        _exit(EXIT_FAILURE);
}

enum subprocess_status subprocess_await(struct subprocess *child, uint64_t timeout_ns,
                                        struct subprocess_message *reply)
{
    enum subprocess_status status;
    uint64_t end_ns = monotonic_ns() + timeout_ns;
    do {
        struct timespec timeout = ns_to_timespec(timeout_ns);
        ppoll(&(struct pollfd){.fd = child->socket, .events = POLLIN}, 1, &timeout, NULL);
        status = receive_message(child->socket, &child->reply, MSG_DONTWAIT);
    } while (status == SUBPROCESS_BUSY && (timeout_ns = excess(end_ns, monotonic_ns())) > 0);
    if (status == SUBPROCESS_REPLIED) {
        *reply = child->reply;
        child->reply = NO_MESSAGE;
    }
    return status;
}

char worker_state_letter(pid_t tid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", tid, tid);
    SCOPED(close_fd) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text);
    const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
    if (!name_end)
        return 0;
    return name_end[2];
}
