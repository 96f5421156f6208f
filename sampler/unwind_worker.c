#include "sampler/unwind_worker.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "target/live/proc.h"
#include "unwind/libunwind_cursor.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>

/* Waiting is counted in steps, so that a time in which we were frozen too counts as one. */
#define WAIT_STEP_NS (100 * NS_PER_MS)
enum { MOST_BLOCKED_STEPS = 7, MOST_STEPS = 50, MOST_CPU_PER_ANSWER_S = 30 };

struct unwind_request {
    int key; /* the file's descriptor in the sampler */
    bool forget;
    struct rule_query query;
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct served_file {
    struct elf_file *file; /* or NULL */
    struct rule_reader *reader;
};

/* `*fd` is the file that came with it, or -1. */
static bool receive_request(int socket, struct unwind_request *request, int *fd)
{
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    *fd = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, 0)) != sizeof *request)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return true;
}

/* Takes over `fd`, which may be -1. */
static void replace_file(struct served_file *served, int fd)
{
    if (served->file) {
        SCOPED(close_fd) int old_fd = served->file->fd;
        rule_reader_destroy(served->reader);
        elf_file_close(served->file);
    }
    served->file = fd < 0 ? NULL : elf_file_open(fd);
    served->reader = served->file ? rule_reader_create(served->file) : NULL;
    if (!served->file)
        close_fd(&fd);
}

static struct rule_answer work_out(struct served_file *served, struct cursor *cursor, struct rule_query query)
{
    if (!served->file)
        return (struct rule_answer){.kind = RULE_NONE, .fp_offset = FP_OFFSET_VARIES};
    struct rule_answer answer = rule_reader_answer(served->reader, query);
    /* A program on which libunwind crashes must do so here, and not in the sampler. */
    if (rule_answer_steps(&answer))
        cursor_compile(cursor, &answer.program);
    return answer;
}

static _Noreturn void serve(int socket)
{
    static const struct unwind_host no_host;
    struct cursor *cursor = cursor_create(&no_host);
    struct served_file *files = NULL;
    size_t file_count = 0;
    struct unwind_request request;
    for (int fd; receive_request(socket, &request, &fd);) {
        /* SIGPROF ends an endless loop. */
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_CPU_PER_ANSWER_S}, NULL);
        while (file_count <= (size_t)request.key)
            *APPEND(files, file_count) = (struct served_file){0};
        if (fd >= 0 || request.forget)
            replace_file(&files[request.key], fd);
        if (request.forget)
            continue;
        struct rule_answer answer = work_out(&files[request.key], cursor, request.query);
        TEMP_FAILURE_RETRY(send(socket, &answer, sizeof answer, MSG_NOSIGNAL));
    }
    _exit(EXIT_SUCCESS);
}

/* Only a replacement is forked from a sampler that has threads. It then needs no lock but malloc's, which
 * fork() resets, and libunwind's, which only the holder of the unwinder takes. */
bool unwind_worker_start(struct unwind_worker *worker)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return false;
    SCOPED(close_fd) int near_socket = sockets[0];
    SCOPED(close_fd) int far_socket = sockets[1];
    pid_t pid = fork();
    if (pid == 0) {
        /* Should the sampler have ended before this, the socket tells. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "stake-unwind");
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGPROF, SIG_DFL);
        close_fd(&near_socket);
        close_all_but(far_socket);
        serve(far_socket);
    }
    if (pid > 0)
        *worker = (struct unwind_worker){.pid = pid, .socket = take_fd(&near_socket)};
    return pid > 0;
}

pid_t unwind_worker_stop(struct unwind_worker *worker)
{
    pid_t pid = worker->pid;
    kill(pid, SIGKILL);
    close(worker->socket);
    *worker = (struct unwind_worker){0};
    return pid;
}

static bool send_request(const struct unwind_worker *worker, struct unwind_request request, bool sends_file)
{
    union control control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request}, .msg_iovlen = 1};
    if (sends_file) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &request.key, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(worker->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof request;
}

/* A worker whose memory is corrupt must not be able to corrupt ours. */
static enum worker_reply take_answer(const struct unwind_worker *worker, struct rule_answer *answer)
{
    ssize_t size = recv(worker->socket, answer, sizeof *answer, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return WORKER_LATE;
    bool sound = size == sizeof *answer && answer->kind <= RULE_NO_CALL &&
                 (!rule_answer_steps(answer) ||
                  (answer->program.size <= MAX_PROGRAM_BYTES && answer->program.data_alignment != 0));
    return sound ? WORKER_ANSWERED : WORKER_DIED;
}

static bool becomes_readable(int socket)
{
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    for (uint64_t end_ns = monotonic_ns() + WAIT_STEP_NS, left_ns;
         (left_ns = excess(end_ns, monotonic_ns()));) {
        struct timespec timeout = ns_to_timespec(left_ns);
        if (ppoll(&readable, 1, &timeout, NULL) > 0)
            return true;
    }
    return false;
}

/* A worker that computes, or waits for a CPU, gets longer than one that waits for its file. */
static void await_answer(const struct unwind_worker *worker)
{
    struct thread_stat stat;
    for (int steps = 0, blocked_steps = 0;
         steps < MOST_STEPS && blocked_steps < MOST_BLOCKED_STEPS && !becomes_readable(worker->socket);
         steps++)
        blocked_steps += !proc_stat(worker->pid, worker->pid, &stat) || stat.state != 'R';
}

enum worker_reply unwind_worker_ask(struct unwind_worker *worker, int fd, bool sends_file,
                                    struct rule_query query, struct rule_answer *answer)
{
    enum worker_reply reply = worker->is_late ? take_answer(worker, answer) : WORKER_ANSWERED;
    if (reply != WORKER_ANSWERED)
        return reply;
    worker->is_late = false;
    if (!send_request(worker, (struct unwind_request){.key = fd, .query = query}, sends_file))
        return errno == ETOOMANYREFS ? WORKER_UNREACHABLE : WORKER_DIED;
    await_answer(worker);
    reply = take_answer(worker, answer);
    worker->is_late = reply == WORKER_LATE;
    return reply;
}

void unwind_worker_forget(struct unwind_worker *worker, int fd)
{
    /* If its socket is full, the copy is closed when the key is used again. */
    send_request(worker, (struct unwind_request){.key = fd, .forget = true}, false);
}
