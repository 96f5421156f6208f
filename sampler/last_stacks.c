#include "sampler/last_stacks.h"

#include "base/memory.h"
#include "base/scope.h"
#include "sampler/sampler_client.h"
#include "target/live/proc.h"

void last_stacks_keep(struct last_stacks *stacks, struct session_thread *thread, uint64_t end_ns)
{
    if (thread->depth == 0)
        return;
    for (size_t i = 0; thread->last.is_dying && i < stacks->count; i++)
        if (stacks->threads[i].tid == thread->tid)
            return;
    struct session_thread *kept = APPEND(stacks->threads, stacks->count);
    *kept = *thread;
    kept->frames = TAKE(thread->frames);
    kept->kernel_frames = NULL;
    kept->kernel_depth = thread->depth = 0;
    kept->last = thread->at_stack;
    /* The kernel keeps a dying thread asleep where the signal has found it. */
    if (kept->last.is_dying)
        kept->last.activity = kept->last.call.number == NO_SYSCALL ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
    kept->end_ns = end_ns;
}

/* Samples from different CPUs can arrive out of order, so it goes by the time too. */
void last_stacks_note_life(struct last_stacks *stacks, const struct session_thread *thread, uint64_t time_ns)
{
    for (size_t i = stacks->count; i-- > 0;)
        if (stacks->threads[i].end_ns < time_ns || stacks->threads[i].tid == thread->tid) {
            free(stacks->threads[i].frames);
            stacks->threads[i] = stacks->threads[--stacks->count];
        }
}

void last_stacks_note_end(struct last_stacks *stacks, const struct session_thread *thread, pid_t pid)
{
    struct thread_stat leader;
    /* A fatal signal would have woken it. */
    if (proc_stat(pid, pid, &leader) && leader.state == 'S' &&
        !(leader.flags & (THREAD_EXITING | THREAD_KILLED)))
        last_stacks_note_life(stacks, thread, UINT64_MAX);
}

void last_stacks_clear(struct last_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        free(stacks->threads[i].frames);
    free(stacks->threads);
    free(stacks->process_name);
}
