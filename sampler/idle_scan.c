#include "sampler/idle_scan.h"

#include "base/memory.h"
#include "sampler/thread_counters.h"

/* With no more idle threads than this beyond the active ones, reading them all is cheaper than the clock. */
enum { FEW_THREADS = 2, LEAST_READS = 16 };

/* The kernel adds up all threads for each reading of the clock. */
enum { THREADS_PER_SKIPPED_PASS = 500, MOST_SKIPPED_PASSES = 4 };

static bool clock_can_tell(const struct sampled_process *process)
{
    size_t idle_count = process->thread_count - process->active_count;
    return process->has_clock && idle_count > process->active_count + FEW_THREADS &&
           !process->threads[0]->files.coarse;
}

/* Starts a sweep, unless the clock shows that there is nothing to find. */
static bool begin_sweep(struct sampled_process *process)
{
    struct idle_scan *idle_scan = &process->idle_scan;
    uint64_t clock = clock_can_tell(process) ? clock_ns(process->clock) : 0;
    idle_scan->guided = clock > 0;
    if (!idle_scan->guided)
        return true;
    /* The threads after the clock: what they run in between can only hide time, and only for now. */
    for (size_t i = 0; i < process->active_count; i++)
        counters_read_times(process->active[i]);
    idle_scan->sought_ns = (int64_t)clock - idle_scan->explained_ns;
    return idle_scan->sought_ns > idle_scan->floor_ns;
}

static void check_idle_thread(struct thread_table *table, struct sampled_thread *thread)
{
    struct sched_times before = thread->counters.times;
    if (counters_read_times(thread) && sched_times_equal(&before, &thread->counters.times))
        return;
    thread->process->idle_scan.sought_ns -= (int64_t)(thread->counters.times.run_ns - before.run_ns);
    thread_table_activate(table, thread);
}

static void sweep(struct thread_table *table, struct sampled_process *process, uint64_t deadline_ns)
{
    struct idle_scan *idle_scan = &process->idle_scan;
    size_t reads = 0;
    for (size_t i = 0;
         i < process->thread_count && (!idle_scan->guided || idle_scan->sought_ns > idle_scan->floor_ns);
         i++) {
        struct sampled_thread *thread = process->threads[i];
        if (thread->files.tid < idle_scan->next_tid || thread->is_active)
            continue;
        if (++reads > LEAST_READS && monotonic_ns() > deadline_ns) {
            idle_scan->next_tid = thread->files.tid;
            return;
        }
        check_idle_thread(table, thread);
    }
    idle_scan->next_tid = 0;
    if (idle_scan->guided && idle_scan->sought_ns > idle_scan->floor_ns) {
        /* What no thread of ours explains belongs to dead ones, or to one that we have not met. */
        idle_scan->floor_ns = idle_scan->sought_ns;
        process->must_list = true;
    }
}

/* A run of days would rather notice a little later that one of very many threads has woken. */
static bool sweep_is_due(const struct sampler_config *config, struct sampled_process *process)
{
    struct idle_scan *idle_scan = &process->idle_scan;
    if (idle_scan->passes_to_skip > 0) {
        idle_scan->passes_to_skip--;
        return false;
    }
    if (begin_sweep(process)) {
        idle_scan->quiet_passes = 0;
        return true;
    }
    size_t most = !config->is_endless ? 0 : config->reports_at_once ? 1 : MOST_SKIPPED_PASSES;
    most = MIN(most, process->thread_count / THREADS_PER_SKIPPED_PASS);
    idle_scan->passes_to_skip = (unsigned)MIN(idle_scan->quiet_passes, most);
    idle_scan->quiet_passes = MIN(idle_scan->quiet_passes + 1, MOST_SKIPPED_PASSES);
    return false;
}

void idle_scan_run(struct thread_table *table, uint64_t deadline_ns)
{
    for (size_t i = 0; i < table->process_count; i++) {
        struct sampled_process *process = table->processes[i];
        if (process->thread_count > process->active_count &&
            (process->idle_scan.next_tid || sweep_is_due(table->config, process)))
            sweep(table, process, deadline_ns);
    }
}
