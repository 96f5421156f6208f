#include "sampler/sampler_client.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "sampler/core_sampler.h"
#include "sampler/main_loop.h"
#include "sampler/priority.h"
#include "sampler/socket_channel.h"
#include "target/live/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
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

struct session_internals {
    struct channel_reader channel;
    const struct symbol_search *search;
    struct session_listener listener;
    pid_t sampler_pid;
    int command_status_fd, command_status;
    bool has_command_status;
    uint64_t duration_ns;
    uint64_t expected_end_ns; /* or UINT64_MAX */
    uint64_t heard_ns;
    struct frame *kernel_frames; /* for the next observation */
    size_t kernel_depth;
};

static void apply_started(struct session *session, const struct wire_started *started)
{
    struct session_internals *internals = session->internals;
    session->start_monotonic_ns = started->monotonic_ns;
    session->start_realtime_ns = started->realtime_ns;
    if (internals->duration_ns)
        internals->expected_end_ns = started->monotonic_ns + internals->duration_ns;
}

static void apply_process(struct session *session, const struct wire_process *message)
{
    const char *command_line = (const char *)(message + 1);
    const struct session_listener *listener = &session->internals->listener;
    if (message->id == session->process_count)
        APPEND(session->processes, session->process_count)->ended = true;
    struct session_process *process = &session->processes[message->id];
    bool is_new = process->ended;
    if (is_new)
        *process = (struct session_process){.pid = message->pid, .parent_pid = message->parent_pid};
    free(process->name);
    process->name = text_copy(message->name);
    /* That of a process that is exiting reads as empty. */
    if (*command_line || !process->command_line) {
        free(process->command_line);
        process->command_line = text_copy(command_line);
    }
    if (is_new && listener->process_began)
        listener->process_began(listener->context, message->id);
}

static void apply_process_cpu(struct session *session, const struct wire_process_cpu *message)
{
    const struct session_listener *listener = &session->internals->listener;
    struct session_process *process = &session->processes[message->id];
    process->cpu_ns = message->cpu_ns;
    process->user_ns = message->user_ns;
    process->system_ns = message->system_ns;
    process->ended = message->ended;
    if (!process->ended)
        return;
    if (listener->process_ended)
        listener->process_ended(listener->context, message->id);
    if (process->pid == session->command_pid && !session->last_stacks.process_name)
        session->last_stacks.process_name = TAKE(process->name);
    free(TAKE(process->name));
    free(TAKE(process->command_line));
    free(TAKE(process->loads));
    process->load_count = 0;
}

static void apply_thread(struct session *session, const struct wire_thread *message)
{
    if (message->id == session->thread_count)
        APPEND(session->threads, session->thread_count)->ended = true;
    if (session->threads[message->id].ended)
        session->threads[message->id] = (struct session_thread){
            .tid = message->tid,
            .process = message->process,
            .start_ns = message->start_ns,
            .last = {.thread = message->id, .activity = ACTIVITY_UNKNOWN, .call.number = NO_SYSCALL},
        };
    memcpy(session->threads[message->id].name, message->name, sizeof message->name);
}

static void free_stack(struct session_thread *thread)
{
    free(TAKE(thread->frames));
    free(TAKE(thread->kernel_frames));
    thread->depth = thread->kernel_depth = 0;
}

static bool is_of_command(const struct session *session, const struct session_thread *thread)
{
    return session->processes[thread->process].pid == session->command_pid;
}

static void apply_thread_end(struct session *session, const struct wire_thread_end *message)
{
    const struct session_listener *listener = &session->internals->listener;
    struct session_thread *thread = &session->threads[message->id];
    thread->end_ns = message->end_ns;
    thread->ended = true;
    if (listener->thread_ended)
        listener->thread_ended(listener->context, message->id);
    if (is_of_command(session, thread)) {
        last_stacks_keep(&session->last_stacks, thread, thread->end_ns);
        last_stacks_note_end(&session->last_stacks, thread, session->command_pid);
    }
    free_stack(thread);
}

static void apply_account(struct session *session, const struct wire_account *message)
{
    session->threads[message->thread].account = message->totals;
}

static void open_module(struct session *session, const struct wire_module *message)
{
    struct fd_pair pair = {{-1, -1}};
    if (message->has_fd || message->has_root_fd)
        pair = channel_take_fds(&session->internals->channel);
    SCOPED(close_fd) int fd = message->has_fd ? pair.fds[0] : -1;
    SCOPED(close_fd) int root_fd = pair.fds[message->has_fd];
    struct module_file file = {
        message->kind,       (const char *)(message + 1),  fd, root_fd, message->inner_pid,
        .uid = message->uid, .obstacle = message->obstacle};
    struct session_module *module = &session->modules[message->id];
    symbols_destroy(module->symbols);
    module->is_closed = false;
    if (file.kind == MODULE_KERNEL) {
        session->kernel = kernel_symbols_create(message->id);
        module->symbols =
            symbols_create_without_file(file.path, "/proc/kallsyms has no symbol for that code");
        return;
    }
    bool has_room = file.kind == MODULE_UNREADABLE || module_is_listed(file.kind) || !descriptors_are_short();
    enum module_trouble trouble = has_room ? message->trouble : TROUBLE_NO_DESCRIPTOR;
    const char *advice = trouble == TROUBLE_SLOW ? "opening its file took too long"
                                                 : "too many files were open to read it; raise `ulimit -n`";
    module->symbols = trouble ? symbols_create_without_file(file.path, advice)
                              : symbols_create(&file, session->internals->search);
    module->trouble = trouble ?: module->trouble;
}

static void apply_module(struct session *session, const struct wire_module *message)
{
    const struct session_listener *listener = &session->internals->listener;
    bool is_new = message->id == session->module_count;
    if (is_new)
        *APPEND(session->modules, session->module_count) = (struct session_module){0};
    struct session_module *module = &session->modules[message->id];
    bool replaces = module->is_forgotten;
    if (is_new || replaces) {
        free(module->path);
        *module = (struct session_module){message->kind, text_copy((const char *)(message + 1)),
                                          .symbols = module->symbols};
    }
    open_module(session, message);
    if (replaces && listener->module_replaced)
        listener->module_replaced(listener->context, message->id);
}

static void apply_module_end(struct session *session, const uint32_t *id)
{
    const struct session_listener *listener = &session->internals->listener;
    struct session_module *module = &session->modules[*id];
    if (listener->module_closing)
        listener->module_closing(listener->context, *id);
    /* The command's last stacks need their names, and the run ends with it. */
    if (session->last_stacks.process_name)
        return;
    symbols_destroy(module->symbols);
    module->symbols = symbols_create_without_file(module->path, "it had been unloaded");
    module->is_closed = true;
}

/* Nothing may keep its id. */
static void apply_module_forgotten(struct session *session, const uint32_t *id)
{
    session->modules[*id].is_forgotten = true;
    for (struct session_thread *thread = session->threads; thread < session->threads + session->thread_count;
         thread++)
        for (size_t i = 0; i < thread->depth; i++)
            if (thread->frames[i].module == *id)
                free_stack(thread);
    for (uint32_t index = 0; index < session->process_count; index++) {
        struct session_process *process = &session->processes[index];
        for (size_t i = process->load_count; i-- > 0;)
            if (process->loads[i].module == *id)
                process->loads[i] = process->loads[--process->load_count];
    }
}

static void apply_module_trouble(struct session *session, const struct wire_module_trouble *message)
{
    session->modules[message->id].trouble = message->trouble;
}

/* A module takes the place of any that it overlaps, which has been unloaded. */
static void apply_load(struct session *session, const struct wire_load *message)
{
    struct session_process *process = &session->processes[message->process];
    for (size_t i = process->load_count; i-- > 0;)
        if (process->loads[i].start < message->load.end && message->load.start < process->loads[i].end)
            process->loads[i] = process->loads[--process->load_count];
    *APPEND(process->loads, process->load_count) = message->load;
}

static void apply_function(struct session *session, const struct wire_function *message)
{
    const char *name = (const char *)(message + 1), *full_name = strchr(name, '\0') + 1;
    const char *file = strchr(full_name, '\0') + 1;
    symbols_list_function(session->modules[message->module].symbols,
                          (struct symbol_function){name, full_name, *file ? file : NULL, message->line, true},
                          message->started_s);
}

static void apply_python(struct session *session, const struct wire_python *message)
{
    session->processes[message->process].python = message->runtime;
}

static void apply_vm(struct session *session, const struct wire_vm *message)
{
    session->processes[message->process].vm = message->vm;
}

static void apply_map_stamp(struct session *session, const struct wire_map_stamp *message)
{
    symbols_set_stamp(session->modules[message->module].symbols, &message->stamp);
}

/* All of a process's generated code is one module. */
static void set_versions(const struct session *session, struct frame *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        const struct session_module *module = &session->modules[frames[i].module];
        if (module->kind == MODULE_ANONYMOUS)
            return symbols_set_versions(module->symbols, frames + i, depth - i);
    }
}

static void apply_kernel_pcs(struct session *session, const uint64_t *pcs, size_t size)
{
    session->internals->kernel_depth = size / sizeof *pcs;
    session->internals->kernel_frames = kernel_frames_at(session->kernel, pcs, size / sizeof *pcs);
}

static void apply_kernel_text(struct session *session, const char *text)
{
    session->internals->kernel_frames =
        kernel_frames_in(session->kernel, text, &session->internals->kernel_depth);
}

static void take_stack(struct session *session, struct session_thread *thread,
                       const struct observation *observation, size_t size)
{
    thread->depth = (size - sizeof *observation) / sizeof *thread->frames;
    thread->frames = duplicate(observation + 1, thread->depth * sizeof *thread->frames);
    thread->sp = observation->sp;
    set_versions(session, thread->frames, thread->depth);
    thread->kernel_frames = TAKE(session->internals->kernel_frames);
    thread->kernel_depth = thread->kernel_frames ? session->internals->kernel_depth : 0;
}

static void apply_count(struct session *session, const struct observation *observation, size_t size)
{
    const struct session_listener *listener = &session->internals->listener;
    struct session_thread thread = session->threads[observation->thread];
    thread.last = *observation;
    take_stack(session, &thread, observation, size);
    if (listener->counted)
        listener->counted(listener->context, &thread);
    free_stack(&thread);
}

/* A thread that is exiting may still be sampled, but has no frames. */
static void track_last_stack(struct session *session, struct session_thread *thread, bool has_frames)
{
    uint64_t time_ns = thread->last.tick * session->period_ns;
    if (has_frames)
        last_stacks_note_life(&session->last_stacks, thread, time_ns);
    else
        last_stacks_keep(&session->last_stacks, thread, time_ns + session->period_ns);
}

static void apply_observation(struct session *session, const struct observation *observation, size_t size)
{
    if (observation->source == SOURCE_COUNTER)
        return apply_count(session, observation, size);
    const struct session_listener *listener = &session->internals->listener;
    struct session_thread *thread = &session->threads[observation->thread];
    bool was_truncated = thread->last.truncated;
    thread->last = *observation;
    if (observation->same_stack) {
        thread->last.truncated = was_truncated;
    } else {
        if (is_of_command(session, thread))
            track_last_stack(session, thread, size > sizeof *observation);
        free_stack(thread);
        take_stack(session, thread, observation, size);
    }
    if (!observation->same_stack || activity_lasts(observation->activity))
        thread->at_stack = thread->last;
    if (listener->observed)
        listener->observed(listener->context, observation->thread);
}

static void apply_checkpoint(struct session *session, const struct checkpoint *checkpoint)
{
    const struct session_listener *listener = &session->internals->listener;
    session->checkpoint = *checkpoint;
    if (listener->checkpoint)
        listener->checkpoint(listener->context);
}

static void apply_refused(struct session *session, const struct error *err)
{
    const struct session_listener *listener = &session->internals->listener;
    if (listener->refused)
        listener->refused(listener->context, err);
}

static void mark_finished(struct session *session)
{
    session->finished = true;
    symbols_keep_to_one_cpu(false);
}

static void apply_end(struct session *session, const char *trouble)
{
    mark_finished(session);
    if (*trouble)
        fail(&session->trouble, "sampling ended early: %s", trouble);
}

static void apply_message(struct session *session, const struct wire_message *message)
{
    switch (message->type) {
    case WIRE_STARTED:
        return apply_started(session, message->body);
    case WIRE_PROCESS:
        return apply_process(session, message->body);
    case WIRE_PROCESS_CPU:
        return apply_process_cpu(session, message->body);
    case WIRE_THREAD:
        return apply_thread(session, message->body);
    case WIRE_THREAD_END:
        return apply_thread_end(session, message->body);
    case WIRE_ACCOUNT:
        return apply_account(session, message->body);
    case WIRE_MODULE:
        return apply_module(session, message->body);
    case WIRE_MODULE_END:
        return apply_module_end(session, message->body);
    case WIRE_MODULE_FORGOTTEN:
        return apply_module_forgotten(session, message->body);
    case WIRE_MODULE_TROUBLE:
        return apply_module_trouble(session, message->body);
    case WIRE_LOAD:
        return apply_load(session, message->body);
    case WIRE_FUNCTION:
        return apply_function(session, message->body);
    case WIRE_PYTHON:
        return apply_python(session, message->body);
    case WIRE_VM:
        return apply_vm(session, message->body);
    case WIRE_MAP_STAMP:
        return apply_map_stamp(session, message->body);
    case WIRE_KERNEL_PCS:
        return apply_kernel_pcs(session, message->body, message->size);
    case WIRE_KERNEL_TEXT:
        return apply_kernel_text(session, message->body);
    case WIRE_LOCK_COPIES:
        session->lock_copies = *(const struct lock_copies *)message->body;
        return;
    case WIRE_TITLE:
        snprintf(session->processes[*(const uint32_t *)message->body].title, TITLE_SIZE, "%s",
                 (const char *)message->body + sizeof(uint32_t));
        return;
    case WIRE_OBSERVATION:
        return apply_observation(session, message->body, message->size);
    case WIRE_CHECKPOINT:
        return apply_checkpoint(session, message->body);
    case WIRE_LEFT_OUT:
        *APPEND(session->left_out, session->left_out_count) = *(const struct left_out_child *)message->body;
        return;
    case WIRE_REFUSED:
        return apply_refused(session, message->body);
    case WIRE_END:
        return apply_end(session, message->body);
    }
}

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
    symbols_keep_to_one_cpu(!config->prompt_first_tick);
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
        mark_finished(session);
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
            apply_message(session, &message);
        if (status == CHANNEL_RECEIVED && (internals->heard_ns = monotonic_ns()) > until_ns)
            return;
    }
    if (session->finished)
        return;
    if (status == CHANNEL_CLOSED) {
        mark_finished(session);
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
        free_stack(&session->threads[i]);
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
