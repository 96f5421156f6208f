#include "diagnose/dump_threads.h"

#include "base/memory.h"
#include "base/scope.h"

#include <string.h>

enum { MOST_OUTSIDE_THREADS = 4096, NAMED_PROCESSES = 3 };

struct dump_process *dump_process_get(struct dump_context *context, pid_t pid)
{
    bool added;
    uint32_t id = intern(&context->process_ids, &pid, sizeof pid, &added);
    if (!added)
        return context->processes[id];
    struct target *target = context->target;
    struct thread_status status;
    target->thread_status(target, pid, pid, &status);
    struct dump_process process = {
        .pid = pid,
        .name = context_format(context, "%s", status.name),
        .namespace_depth = status.namespace_depth,
        .frozen = target->is_frozen(target, &status),
        .caught_signals = status.caught_signals,
    };
    return *APPEND(context->processes, context->process_count) = duplicate(&process, sizeof process);
}

uint32_t dump_thread_index(const struct dump_context *context, pid_t tid)
{
    return intern_find(&context->thread_ids, &tid, sizeof tid);
}

/* `source` is not kept, but its frames are. */
static struct dump_thread *add_thread(struct dump_context *context, pid_t pid,
                                      const struct session_thread *source)
{
    struct diagnosis *diagnosis = context->diagnosis;
    struct dump_process *process = dump_process_get(context, pid);
    struct dump_thread thread = {
        .pid = pid,
        .tid = source->tid,
        .name = context_format(context, "%s", source->name),
        .process_name = process->name,
        .frames = source->frames,
        .depth = source->depth,
        .truncated = source->depth == 0 || source->last.truncated,
        .times = source->last.times,
        .tick = source->last.tick,
        .activity = process->frozen ? ACTIVITY_STOPPED : source->last.activity,
        .state = process->frozen ? STATE_STOPPED : state_of(diagnosis->session, source),
        .call = source->last.call,
        .class = wait_classify(diagnosis->session, source),
        .wait = {.fd = -1},
        .role = ROLE_NONE,
    };
    /* A thread that waits for the GIL wakes every few milliseconds, only to ask for it again. */
    if (thread.class.kind == WAIT_GIL &&
        (thread.activity == ACTIVITY_RUNNING || thread.activity == ACTIVITY_QUEUED))
        thread.activity = ACTIVITY_BLOCKED;
    uint32_t index = intern(&context->thread_ids, &thread.tid, sizeof thread.tid, NULL);
    *APPEND(process->threads, process->thread_count) = index;
    return *APPEND(diagnosis->threads, diagnosis->thread_count) = duplicate(&thread, sizeof thread);
}

/* Stands in for the sampler, and gives no stack. False for a thread that has exited. */
static bool observe(struct target *target, pid_t pid, pid_t tid, struct session_thread *thread)
{
    struct thread_stat stat;
    if (!target->thread_stat(target, pid, tid, &stat) || state_is_dead(stat.state))
        return false;
    *thread = (struct session_thread){.tid = tid,
                                      .last = {.call.number = NO_SYSCALL, .activity = ACTIVITY_UNKNOWN}};
    memcpy(thread->name, stat.name, sizeof thread->name);
    struct blocked_at blocked;
    if (stat.state == 'R') {
        thread->last.activity = ACTIVITY_RUNNING;
    } else if (target->thread_call(target, pid, tid, &blocked) == CALL_BLOCKED) {
        thread->last.call = blocked.call;
        thread->last.activity = stat.state == 'D' ? ACTIVITY_DISK : ACTIVITY_BLOCKED;
    }
    if (strchr("Tt", stat.state))
        thread->last.activity = ACTIVITY_STOPPED;
    return true;
}

void dump_add_threads_of(struct dump_context *context, pid_t pid)
{
    struct dump_process *process = dump_process_get(context, pid);
    const struct diagnosis *diagnosis = context->diagnosis;
    size_t most = diagnosis->session->thread_count + MOST_OUTSIDE_THREADS, count;
    if (process->listed || diagnosis->thread_count >= most)
        return;
    SCOPED(free_memory) pid_t *tids = context->target->list_threads(context->target, pid, &count);
    struct session_thread thread;
    for (size_t i = 0; i < count && diagnosis->thread_count < most; i++)
        if (dump_thread_index(context, tids[i]) == NO_ID && observe(context->target, pid, tids[i], &thread))
            add_thread(context, pid, &thread);
    process->listed = diagnosis->thread_count < most;
}

/* There is no observation of a thread whose stack the sampler could not read, as while the mmap lock is
 * stuck. */
static void add_session_thread(struct dump_context *context, const struct session_thread *sampled,
                               const struct observation *observation)
{
    pid_t pid = context->diagnosis->session->processes[sampled->process].pid;
    struct session_thread thread = *sampled;
    if (observation)
        thread.last = *observation;
    else if (!observe(context->target, pid, sampled->tid, &thread))
        return;
    struct dump_thread *added = add_thread(context, pid, &thread);
    added->is_target = true;
    added->sampled = sampled;
    const char *title = context->diagnosis->session->processes[sampled->process].title;
    added->title = *title ? context_format(context, "%s", title) : NULL;
}

void dump_add_session_threads(struct dump_context *context, const struct dump_samples *sampling)
{
    const struct session *session = context->diagnosis->session;
    for (uint32_t id = 0; id < session->thread_count; id++) {
        const struct session_thread *sampled = &session->threads[id];
        if (!sampled->ended && dump_thread_index(context, sampled->tid) == NO_ID)
            add_session_thread(context, sampled, dump_samples_observation(sampling, session, sampled));
    }
}

void dump_add_target(struct dump_context *context, pid_t id)
{
    struct thread_status status;
    context->target->thread_status(context->target, id, id, &status);
    const struct dump_process *process = dump_process_get(context, status.pid);
    dump_add_threads_of(context, process->pid);
    for (size_t i = 0; i < process->thread_count; i++)
        context->diagnosis->threads[process->threads[i]]->is_target = true;
}

void dump_thread_read_kernel_stack(struct dump_context *context, struct dump_thread *thread)
{
    if (thread->kernel_stack || (thread->activity != ACTIVITY_BLOCKED && thread->activity != ACTIVITY_DISK))
        return;
    struct target *target = context->target;
    SCOPED(free_memory) char *stack = target->kernel_stack(target, thread->pid, thread->tid);
    /* It belongs to the wait that was sampled only if the thread has not run since. */
    struct sched_times times;
    bool has_run = thread->times.timeslices &&
                   target->thread_times(target, thread->pid, thread->tid, &times) &&
                   !sched_times_equal(&times, &thread->times);
    if (stack && !has_run)
        thread->kernel_stack = context_format(context, "%s", stack);
}

const char *describe_processes(struct dump_context *context, const pid_t *pids, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < MIN(count, NAMED_PROCESSES); i++) {
        const char *name = dump_process_get(context, pids[i])->name;
        text =
            context_format(context, *name ? "%s%s%d (%s)" : "%s%s%d%s", text, i ? ", " : "", pids[i], name);
    }
    return count > NAMED_PROCESSES ? context_format(context, "%s and %zu more", text, count - NAMED_PROCESSES)
                                   : text;
}
