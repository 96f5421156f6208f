/* Brings a session's tables up to date with each of the sampler's messages. */
#include "base/text.h"
#include "sampler/session_internals.h"

#include <string.h>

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
    session_free_stack(thread);
}

static void apply_account(struct session *session, const struct wire_account *message)
{
    session->threads[message->thread].account = message->totals;
}

static void apply_python(struct session *session, const struct wire_python *message)
{
    session->processes[message->process].python = message->runtime;
}

static void apply_vm(struct session *session, const struct wire_vm *message)
{
    session->processes[message->process].vm = message->vm;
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
    session_free_stack(&thread);
}

/* A thread that is exiting may still be sampled, but has no frames. One that is dying has, but they show
 * neither what it was doing, nor that its process lives on. */
static void track_last_stack(struct session *session, struct session_thread *thread, bool has_frames)
{
    uint64_t time_ns = thread->last.tick * session->period_ns;
    if (has_frames && !thread->last.is_dying)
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
        session_free_stack(thread);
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

void session_mark_finished(struct session *session)
{
    session->finished = true;
    symbols_set_background(false);
}

static void apply_end(struct session *session, const char *trouble)
{
    session_mark_finished(session);
    if (*trouble)
        fail(&session->trouble, "sampling ended early: %s", trouble);
}

void session_apply_message(struct session *session, const struct wire_message *message)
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
        return session_apply_module(session, message->body);
    case WIRE_MODULE_END:
        return session_apply_module_end(session, message->body);
    case WIRE_MODULE_FORGOTTEN:
        return session_apply_module_forgotten(session, message->body);
    case WIRE_MODULE_TROUBLE:
        return session_apply_module_trouble(session, message->body);
    case WIRE_LOAD:
        return session_apply_load(session, message->body);
    case WIRE_FUNCTION:
        return session_apply_function(session, message->body);
    case WIRE_PYTHON:
        return apply_python(session, message->body);
    case WIRE_VM:
        return apply_vm(session, message->body);
    case WIRE_MAP_STAMP:
        return session_apply_map_stamp(session, message->body);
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
