#include "sampler/link.h"

#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

static void apply_started(struct session *session, const struct wire_started *started)
{
    struct session_link *link = session->link;
    session->start_monotonic_ns = started->monotonic_ns;
    session->start_realtime_ns = started->realtime_ns;
    if (link->duration_ns)
        link->expected_end_ns = started->monotonic_ns + link->duration_ns;
}

static void apply_process(struct session *session, const struct wire_process *message)
{
    const char *command_line = (const char *)(message + 1);
    const struct session_listener *listener = &session->link->listener;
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
    const struct session_listener *listener = &session->link->listener;
    struct session_process *process = &session->processes[message->id];
    process->cpu_ns = message->cpu_ns;
    process->ended = message->ended;
    if (!process->ended)
        return;
    if (listener->process_ended)
        listener->process_ended(listener->context, message->id);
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

static void apply_thread_end(struct session *session, const struct wire_thread_end *message)
{
    const struct session_listener *listener = &session->link->listener;
    struct session_thread *thread = &session->threads[message->id];
    thread->end_ns = message->end_ns;
    thread->ended = true;
    if (listener->thread_ended)
        listener->thread_ended(listener->context, message->id);
    free(TAKE(thread->frames));
    thread->depth = 0;
}

static void apply_account(struct session *session, const struct thread_account *account)
{
    session->threads[account->thread].account = *account;
}

static void apply_module(struct session *session, const struct wire_module *message)
{
    struct fd_pair pair = {{-1, -1}};
    if (message->has_fd || message->has_root_fd)
        pair = inbox_take_fds(&session->link->inbox);
    SCOPED(close_fd) int fd = message->has_fd ? pair.fds[0] : -1;
    SCOPED(close_fd) int root_fd = pair.fds[message->has_fd];
    struct module_file file = {message->kind, (const char *)(message + 1), fd,
                               root_fd,       message->inner_pid,          .uid = message->uid};
    if (message->id == session->module_count)
        *APPEND(session->modules, session->module_count) =
            (struct session_module){.kind = file.kind, .path = text_copy(file.path)};
    struct session_module *module = &session->modules[message->id];
    symbols_destroy(module->symbols);
    bool has_room = file.kind == MODULE_UNREADABLE || !descriptors_are_short();
    enum module_trouble trouble = has_room ? message->trouble : TROUBLE_NO_DESCRIPTOR;
    const char *advice = trouble == TROUBLE_SLOW ? "opening its file took too long"
                                                 : "too many files were open to read it; raise `ulimit -n`";
    module->symbols = trouble ? symbols_create_without_file(file.path, advice)
                              : symbols_create(&file, session->link->search);
    module->trouble = trouble ?: module->trouble;
}

static void apply_module_end(struct session *session, const uint32_t *id)
{
    const struct session_listener *listener = &session->link->listener;
    struct session_module *module = &session->modules[*id];
    if (listener->module_closing)
        listener->module_closing(listener->context, *id);
    symbols_destroy(module->symbols);
    module->symbols = symbols_create_without_file(module->path, "it had been unloaded");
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

static void apply_observation(struct session *session, const struct observation *observation, size_t size)
{
    const struct session_listener *listener = &session->link->listener;
    struct session_thread *thread = &session->threads[observation->thread];
    bool was_truncated = thread->last.truncated;
    thread->last = *observation;
    if (observation->same_stack) {
        thread->last.truncated = was_truncated;
    } else {
        free(thread->frames);
        thread->depth = (size - sizeof *observation) / sizeof *thread->frames;
        thread->frames = duplicate(observation + 1, thread->depth * sizeof *thread->frames);
    }
    if (listener->observed)
        listener->observed(listener->context, observation->thread);
}

static void apply_checkpoint(struct session *session, const struct checkpoint *checkpoint)
{
    const struct session_listener *listener = &session->link->listener;
    session->checkpoint = *checkpoint;
    if (listener->checkpoint)
        listener->checkpoint(listener->context);
}

static void apply_end(struct session *session, const char *trouble)
{
    session->finished = true;
    if (*trouble)
        fail(&session->trouble, "sampling ended early: %s", trouble);
}

void session_apply(struct session *session, const struct wire_message *message)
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
    case WIRE_MODULE_TROUBLE:
        return apply_module_trouble(session, message->body);
    case WIRE_LOAD:
        return apply_load(session, message->body);
    case WIRE_OBSERVATION:
        return apply_observation(session, message->body, message->size);
    case WIRE_CHECKPOINT:
        return apply_checkpoint(session, message->body);
    case WIRE_LEFT_OUT:
        *APPEND(session->left_out, session->left_out_count) = *(const struct left_out_child *)message->body;
        return;
    case WIRE_END:
        return apply_end(session, message->body);
    }
}
