#include "diagnose/errand.h"

#include "attach/memory.h"
#include "attach/proc.h"
#include "base/compat.h"
#include "base/scope.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { PATIENCE_MS = 250, MOST_STARVED_ROUNDS = 20, MOST_HELPERS_LOST = 3, HELPER_SOCKET = 0 };

struct message {
    errand *task;
    _Alignas(max_align_t) unsigned char data[ERRAND_SIZE];
};

/* A reader of our output waits for every copy of the descriptor to be closed. */
static void keep_only(int socket)
{
    dup2(socket, HELPER_SOCKET);
    size_t count;
    SCOPED(free_memory) int *fds = proc_list(&count, "self/fd");
    for (size_t i = 0; i < count; i++)
        if (fds[i] != HELPER_SOCKET)
            close(fds[i]);
}

static _Noreturn void serve(int socket)
{
    keep_only(socket);
    struct message message;
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(HELPER_SOCKET, &message, sizeof message))) > 0;) {
        message.task(message.data);
        send(HELPER_SOCKET, message.data, (size_t)size - offsetof(struct message, data), MSG_NOSIGNAL);
    }
    _exit(0);
}

static bool start_helper(struct errand_runner *runner)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    SCOPED(close_fd) int ours = ends[0], theirs = ends[1];
    pid_t helper = fork();
    if (helper == 0)
        serve(theirs);
    if (helper < 0)
        return false;
    runner->helper = helper;
    runner->socket = take_fd(&ours);
    return true;
}

static bool is_readable(int fd, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms)) > 0;
}

static bool await_answer(const struct errand_runner *runner)
{
    for (unsigned round = 0; round < MOST_STARVED_ROUNDS; round++) {
        if (is_readable(runner->socket, PATIENCE_MS))
            return true;
        /* On an overloaded machine the helper is only short of a CPU. */
        struct task_stat stat;
        if (!proc_stat(runner->helper, runner->helper, &stat) || stat.state != 'R')
            break;
    }
    return is_readable(runner->socket, 0);
}

static void dismiss_helper(struct errand_runner *runner, int wait_flags)
{
    close_fd(&runner->socket);
    kill(runner->helper, SIGKILL);
    waitpid(runner->helper, NULL, wait_flags);
    runner->helper = 0;
}

bool errand_run(struct errand_runner *runner, pid_t subject, errand *task, void *data, size_t size)
{
    if (subject == runner->stuck_on || runner->helpers_lost >= MOST_HELPERS_LOST)
        return false;
    if (!runner->helper && !start_helper(runner))
        return false;
    struct message message;
    memset(&message, 0, offsetof(struct message, data));
    message.task = task;
    memcpy(message.data, data, size);
    if (send(runner->socket, &message, offsetof(struct message, data) + size, MSG_NOSIGNAL) > 0 &&
        await_answer(runner) && read(runner->socket, data, size) == (ssize_t)size)
        return true;
    dismiss_helper(runner, WNOHANG);
    runner->helpers_lost++;
    runner->stuck_on = subject;
    return false;
}

struct memory_errand {
    pid_t tid;
    uint64_t address;
    size_t size;
    unsigned char bytes[ERRAND_SIZE - 32];
};

static void read_memory(void *data)
{
    struct memory_errand *request = data;
    request->size = memory_read(request->tid, request->address, request->bytes, request->size);
}

bool errand_read_memory(struct errand_runner *runner, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                        size_t size)
{
    struct memory_errand request;
    size_t used = offsetof(struct memory_errand, bytes) + size;
    if (size > sizeof request.bytes)
        return false;
    memset(&request, 0, used);
    request.tid = tid;
    request.address = address;
    request.size = size;
    if (!errand_run(runner, pid, read_memory, &request, used) || request.size != size)
        return false;
    memcpy(buffer, request.bytes, size);
    return true;
}

void errand_runner_end(struct errand_runner *runner)
{
    if (runner->helper)
        dismiss_helper(runner, 0);
}
