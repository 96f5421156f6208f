#include "sampler/idle_scan.h"

#include "sampler/thread_counters.h"

/* With no more idle threads than this beyond the active ones, reading them all is cheaper than the clock. */
enum { FEW_THREADS = 2, LEAST_READS = 16 };

static bool clock_can_tell(const struct watched_process *process)
{
    size_t idle_count = process->thread_count - process->active_count;
    return process->has_clock && idle_count > process->active_count + FEW_THREADS &&
           !process->threads[0]->files.coarse;
}

/* Starts a sweep, unless the clock shows that there is nothing to find. */
static bool begin_sweep(struct watched_process *process)
{
    struct census *census = &process->census;
    uint64_t clock = clock_can_tell(process) ? clock_ns(process->clock) : 0;
    census->guided = clock > 0;
    if (!census->guided)
        return true;
    /* The threads after the clock: what they run in between can only hide time, and only for now. */
    for (size_t i = 0; i < process->active_count; i++)
        books_read_times(process->active[i]);
    census->sought_ns = (int64_t)clock - census->explained_ns;
    return census->sought_ns > census->floor_ns;
}

static void check_idle_thread(struct roster *roster, struct watched_thread *thread)
{
    struct sched_times before = thread->books.times;
    if (books_read_times(thread) && sched_times_equal(&before, &thread->books.times))
        return;
    thread->process->census.sought_ns -= (int64_t)(thread->books.times.run_ns - before.run_ns);
    roster_activate(roster, thread);
}

static void sweep(struct roster *roster, struct watched_process *process, uint64_t deadline_ns)
{
    struct census *census = &process->census;
    size_t reads = 0;
    for (size_t i = 0; i < process->thread_count && (!census->guided || census->sought_ns > census->floor_ns);
         i++) {
        struct watched_thread *thread = process->threads[i];
        if (thread->files.tid < census->next_tid || thread->follow)
            continue;
        if (++reads > LEAST_READS && monotonic_ns() > deadline_ns) {
            census->next_tid = thread->files.tid;
            return;
        }
        check_idle_thread(roster, thread);
    }
    census->next_tid = 0;
    if (census->guided && census->sought_ns > census->floor_ns) {
        /* What no thread of ours explains belongs to dead ones, or to one that we have not met. */
        census->floor_ns = census->sought_ns;
        process->must_list = true;
    }
}

void census_take(struct roster *roster, uint64_t deadline_ns)
{
    for (size_t i = 0; i < roster->process_count; i++) {
        struct watched_process *process = roster->processes[i];
        if (process->thread_count > process->active_count &&
            (process->census.next_tid || begin_sweep(process)))
            sweep(roster, process, deadline_ns);
    }
}
