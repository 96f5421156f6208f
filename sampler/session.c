#include "sampler/session.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/link.h"
#include "sampler/main_loop.h"
#include "sampler/priority.h"
#include "target/live/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A sampler that is this late, and silent, is stuck in the kernel. */
#define GIVE_UP_AFTER_NS (1700 * NS_PER_MS)
#define STARVED_FOR_NS (30 * NS_PER_S)
#define SILENCE_NS (300 * NS_PER_MS)
#define EXIT_WITHIN_NS (100 * NS_PER_MS)
#define LONGEST_PUMP_NS (50 * NS_PER_MS)

enum { SOCKET_BUFFER = 4 << 20 };

static bool fork_sampler(struct session_link *link, const struct sampler_config *config, struct error *err)
{
    int sockets[2], status[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return fail_errno(err, "cannot start the sampler");
    SCOPED(close_fd) int far_socket = sockets[1];
    link->inbox.socket = sockets[0];
    setsockopt(far_socket, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    if (pipe2(status, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot start the sampler");
    SCOPED(close_fd) int far_status = status[1];
    link->command_status_fd = status[0];

    /* Until it has left our process group, what is sent to that would reach the sampler too. */
    sigset_t all, inherited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited);
    link->sampler_pid = fork();
    if (link->sampler_pid == 0)
        sampler_main(config, far_socket, far_status, &inherited);
    sigprocmask(SIG_SETMASK, &inherited, NULL);
    return link->sampler_pid > 0 || fail_errno(err, "cannot start the sampler");
}

static bool await_launch(struct session *session, const char *command, struct error *err)
{
    struct wire_launched launched = {.error = ECANCELED};
    TEMP_FAILURE_RETRY(recv(session->link->inbox.socket, &launched, sizeof launched, MSG_WAITALL));
    session->command_pid = launched.pid;
    errno = launched.error;
    return errno == 0 || fail_errno(err, "cannot run %s", command);
}

struct session *session_start(const struct sampler_config *config, const struct symbol_search *search,
                              const struct session_listener *listener, struct error *err)
{
    struct session *session = NEW(struct session);
    session->period_ns = NS_PER_S / config->rate_hz;
    session->link = NEW(struct session_link);
    *session->link = (struct session_link){
        .inbox.socket = -1,
        .search = search,
        .listener = *listener,
        .command_status_fd = -1,
        .duration_ns = config->duration_ns,
        .expected_end_ns = config->duration_ns ? monotonic_ns() + config->duration_ns : UINT64_MAX,
    };
    bool started = fork_sampler(session->link, config, err);
    /* Each module keeps its file open. A launched command has been spared the change. */
    raise_descriptor_limit();
    if (!config->prompt_first_tick)
        priority_give_way();
    if (started && (!config->command || await_launch(session, config->command[0], err)))
        return session;
    session_destroy(session);
    return NULL;
}

int session_fd(const struct session *session)
{
    return session->link->inbox.socket;
}

/* On a starved machine, or under a CPU quota, it may only be slow. */
static bool sampler_wants_cpu(pid_t pid)
{
    size_t count;
    struct thread_stat stat;
    SCOPED(free_memory) int *tids = proc_threads(pid, &count);
    for (size_t i = 0; i < count; i++)
        if (proc_stat(pid, tids[i], &stat) && stat.state == 'R')
            return true;
    return false;
}

static void give_up_if_stuck(struct session *session)
{
    uint64_t now_ns = monotonic_ns(), late_ns = excess(now_ns, session->link->expected_end_ns);
    if (late_ns > GIVE_UP_AFTER_NS - SILENCE_NS && late_ns < STARVED_FOR_NS &&
        sampler_wants_cpu(session->link->sampler_pid))
        session->link->heard_ns = now_ns;
    if (late_ns > GIVE_UP_AFTER_NS && now_ns - session->link->heard_ns > SILENCE_NS) {
        session->finished = true;
        fail(&session->trouble,
             "the sampler is stuck in the kernel, and will leave when it can; this is what it had sent");
    }
}

void session_pump(struct session *session, int timeout_ms)
{
    struct session_link *link = session->link;
    struct wire_message message;
    enum inbox_status status = INBOX_RECEIVED;
    if (session->finished)
        return;
    poll(&(struct pollfd){.fd = link->inbox.socket, .events = POLLIN}, 1, timeout_ms);
    for (uint64_t until_ns = monotonic_ns() + LONGEST_PUMP_NS;
         !session->finished && status == INBOX_RECEIVED;) {
        status = inbox_receive(&link->inbox);
        while (inbox_next(&link->inbox, &message))
            session_apply(session, &message);
        if (status == INBOX_RECEIVED && (link->heard_ns = monotonic_ns()) > until_ns)
            return;
    }
    if (session->finished)
        return;
    if (status == INBOX_CLOSED) {
        session->finished = true;
        fail(&session->trouble, "sampling ended early: the sampler process was killed");
    } else {
        give_up_if_stuck(session);
    }
}

void session_request_stop(struct session *session)
{
    struct session_link *link = session->link;
    shutdown(link->inbox.socket, SHUT_WR);
    link->expected_end_ns = MIN(link->expected_end_ns, monotonic_ns());
    link->duration_ns = 0;
}

int session_command_fd(const struct session *session)
{
    return session->link->command_status_fd;
}

int session_command_status(const struct session *session)
{
    int status;
    ssize_t size = TEMP_FAILURE_RETRY(read(session->link->command_status_fd, &status, sizeof status));
    return size == sizeof status ? status : W_EXITCODE(EXIT_FAILURE, 0);
}

/* Its exit is what releases a thread that never stopped, so it should come before ours. */
static void reap_sampler(pid_t pid)
{
    uint64_t deadline_ns = monotonic_ns() + EXIT_WITHIN_NS;
    while (waitpid(pid, NULL, WNOHANG) == 0 && monotonic_ns() < deadline_ns)
        usleep(100);
}

void session_destroy(struct session *session)
{
    struct session_link *link = session->link;
    inbox_close(&link->inbox);
    close_fd(&link->command_status_fd);
    if (link->sampler_pid > 0)
        reap_sampler(link->sampler_pid);
    for (uint32_t i = 0; i < session->process_count; i++) {
        free(session->processes[i].name);
        free(session->processes[i].command_line);
        free(session->processes[i].loads);
    }
    for (uint32_t i = 0; i < session->thread_count; i++)
        free(session->threads[i].frames);
    for (uint32_t i = 0; i < session->module_count; i++) {
        symbols_destroy(session->modules[i].symbols);
        free(session->modules[i].path);
    }
    free(session->processes);
    free(session->threads);
    free(session->modules);
    free(session->left_out);
    free(link);
    free(session);
}
