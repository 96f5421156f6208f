#include "sampler/sampler_client.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/core_sampler.h"
#include "sampler/main_loop.h"
#include "sampler/priority.h"
#include "sampler/session_internals.h"
#include "target/live/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A sampler that is this late, and silent, is stuck in the kernel. */
#define GIVE_UP_AFTER_NS (1700 * NS_PER_MS)
/* One that is runnable gets this long. */
#define STARVED_FOR_NS (30 * NS_PER_S)
/* Three of its flushes. */
#define SILENCE_NS (300 * NS_PER_MS)
/* Too short for a user to notice. */
#define EXIT_WITHIN_NS (100 * NS_PER_MS)
/* A flood of messages must leave the caller time for keys and signals. */
#define LONGEST_PUMP_NS (50 * NS_PER_MS)

enum { SOCKET_BUFFER = 4 << 20, REAPING_MS = 2000 };

static bool fork_sampler(struct session_internals *internals, const struct sampler_config *config,
                         struct error *err)
{
    int sockets[2], status[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return fail_errno(err, "cannot start the sampler");
    SCOPED(close_fd) int far_socket = sockets[1];
    internals->channel.socket = sockets[0];
    setsockopt(far_socket, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    if (pipe2(status, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot start the sampler");
    SCOPED(close_fd) int far_status = status[1];
    internals->command_status_fd = status[0];

    /* Until it has left our process group, what is sent to that would reach the sampler too. */
    sigset_t all, inherited;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited);
    internals->sampler_pid = fork();
    if (internals->sampler_pid == 0 && config->core) {
        close(sockets[0]);
        core_sampler_main(config, far_socket, &inherited);
    }
    if (internals->sampler_pid == 0)
        sampler_main(config, far_socket, far_status, &inherited);
    sigprocmask(SIG_SETMASK, &inherited, NULL);
    return internals->sampler_pid > 0 || fail_errno(err, "cannot start the sampler");
}

static bool await_launch(struct session *session, const char *command, struct error *err)
{
    struct wire_launched launched = {.error = ECANCELED};
    TEMP_FAILURE_RETRY(recv(session->internals->channel.socket, &launched, sizeof launched, MSG_WAITALL));
    session->command_pid = launched.pid;
    errno = launched.error;
    return errno == 0 || fail_errno(err, "cannot run %s", command);
}

struct session *session_start(const struct sampler_config *config, const struct symbol_search *search,
                              const struct session_listener *listener, struct error *err)
{
    struct session *session = NEW(struct session);
    session->period_ns = NS_PER_S / config->rate_hz;
    session->internals = NEW(struct session_internals);
    *session->internals = (struct session_internals){
        .channel.socket = -1,
        .search = search,
        .listener = *listener,
        .command_status_fd = -1,
        .duration_ns = config->duration_ns,
        .expected_end_ns = config->duration_ns ? monotonic_ns() + config->duration_ns : UINT64_MAX,
    };
    bool started = fork_sampler(session->internals, config, err);
    /* Each module keeps its file open. A launched command has been spared the change. */
    raise_descriptor_limit();
    if (!config->prompt_first_tick)
        priority_give_way();
    symbols_set_background(!config->prompt_first_tick);
    if (started && search)
        symbols_prepare(search);
    if (started && (!config->command || await_launch(session, config->command[0], err)))
        return session;
    session_destroy(session);
    return NULL;
}

const struct symbol_search *session_search(const struct session *session)
{
    return session->internals->search;
}

int session_fd(const struct session *session)
{
    return session->internals->channel.socket;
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
    uint64_t now_ns = monotonic_ns(), late_ns = excess(now_ns, session->internals->expected_end_ns);
    if (late_ns > GIVE_UP_AFTER_NS - SILENCE_NS && late_ns < STARVED_FOR_NS &&
        sampler_wants_cpu(session->internals->sampler_pid))
        session->internals->heard_ns = now_ns;
    if (late_ns > GIVE_UP_AFTER_NS && now_ns - session->internals->heard_ns > SILENCE_NS) {
        session_mark_finished(session);
        fail(&session->trouble,
             "the sampler is stuck in the kernel, and will leave when it can; this is what it had sent");
    }
}

void session_pump(struct session *session, int timeout_ms)
{
    struct session_internals *internals = session->internals;
    struct wire_message message;
    enum channel_status status = CHANNEL_RECEIVED;
    if (session->finished)
        return;
    poll(&(struct pollfd){.fd = internals->channel.socket, .events = POLLIN}, 1, timeout_ms);
    for (uint64_t until_ns = monotonic_ns() + LONGEST_PUMP_NS;
         !session->finished && status == CHANNEL_RECEIVED;) {
        status = channel_receive(&internals->channel);
        while (channel_next(&internals->channel, &message))
            session_apply_message(session, &message);
        if (status == CHANNEL_RECEIVED && (internals->heard_ns = monotonic_ns()) > until_ns)
            return;
    }
    if (session->finished)
        return;
    if (status == CHANNEL_CLOSED) {
        session_mark_finished(session);
        fail(&session->trouble, "sampling ended early: the sampler process was killed");
    } else {
        give_up_if_stuck(session);
    }
}

void session_request_stop(struct session *session)
{
    struct session_internals *internals = session->internals;
    shutdown(internals->channel.socket, SHUT_WR);
    internals->expected_end_ns = MIN(internals->expected_end_ns, monotonic_ns());
    internals->duration_ns = 0;
}

int session_command_fd(const struct session *session)
{
    return session->internals->command_status_fd;
}

int session_command_status(const struct session *session)
{
    struct session_internals *internals = session->internals;
    int *status = &internals->command_status;
    if (!internals->has_command_status &&
        TEMP_FAILURE_RETRY(read(internals->command_status_fd, status, sizeof *status)) != sizeof *status)
        *status = W_EXITCODE(EXIT_FAILURE, 0);
    internals->has_command_status = true;
    return *status;
}

bool session_command_has_ended(const struct session *session, int *status)
{
    for (uint32_t id = 0; id < session->process_count; id++)
        if (!session->processes[id].ended && session->processes[id].pid == session->command_pid)
            return false;
    struct pollfd reaped = {.fd = session_command_fd(session), .events = POLLIN};
    if (!session->command_pid || !session->finished || TEMP_FAILURE_RETRY(poll(&reaped, 1, REAPING_MS)) <= 0)
        return false;
    *status = session_command_status(session);
    return true;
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
    struct session_internals *internals = session->internals;
    symbols_finish();
    channel_close(&internals->channel);
    close_fd(&internals->command_status_fd);
    if (internals->sampler_pid > 0)
        reap_sampler(internals->sampler_pid);
    for (uint32_t i = 0; i < session->process_count; i++) {
        free(session->processes[i].name);
        free(session->processes[i].command_line);
        free(session->processes[i].loads);
    }
    for (uint32_t i = 0; i < session->thread_count; i++)
        session_free_stack(&session->threads[i]);
    for (uint32_t i = 0; i < session->module_count; i++) {
        symbols_destroy(session->modules[i].symbols);
        free(session->modules[i].path);
    }
    free(session->processes);
    free(session->threads);
    free(session->modules);
    free(session->left_out);
    last_stacks_clear(&session->last_stacks);
    kernel_symbols_destroy(session->kernel);
    free(internals->kernel_frames);
    free(internals);
    free(session);
}
