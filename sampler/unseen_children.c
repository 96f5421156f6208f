#include "sampler/unseen_children.h"

#include "base/memory.h"
#include "base/scope.h"

/* Less than this is only the difference between two ways of reading one time. */
#define LEAST_UNSEEN_NS NS_PER_MS

void unseen_children_read(struct unseen_children *unseen, const struct thread_table *table,
                          bool idle_ones_too)
{
    unseen->launcher_ns = unseen->launcher ? unseen->launcher->reaped_ns : 0;
    for (size_t i = 0; i < table->process_count; i++) {
        struct sampled_process *process = table->processes[i];
        struct thread_stat stat;
        if ((!idle_ones_too && process->active_count == 0) || !proc_stat(process->pid, process->pid, &stat) ||
            stat.start_ns != process->start_ns)
            continue;
        process->reaped_ns = excess(stat.reaped_ns, process->reaped_start_ns);
        /* The launcher adopts every orphan. */
        process->has_other_parent = !unseen->launcher && !thread_table_find(table, stat.parent);
    }
}

/* All children of a launched command belong to the run, also those that ended before its first tick. */
void unseen_children_start(struct unseen_children *unseen, const struct thread_table *table)
{
    if (unseen->launcher)
        return;
    unseen_children_read(unseen, table, true);
    uint64_t earlier_ns = 0;
    for (size_t i = 0; i < table->process_count; i++)
        earlier_ns += table->processes[i]->reaped_ns;
    /* `stat` rounds down. Allow for that only once, since it cancels out in accounts that do not change. */
    unseen->settled_ns -= (int64_t)(earlier_ns ? earlier_ns + STAT_ROUNDING_NS : 0);
}

static bool is_command(const struct unseen_children *unseen, const struct sampled_process *process)
{
    return unseen->launcher && process->pid == unseen->launcher->command_pid;
}

static uint64_t sampled_ns(const struct sampled_process *process)
{
    return MAX(process->cpu_ns, process->threads_cpu_ns);
}

/* What a process that has ended adds to the accounts that we can still read. */
static int64_t correction_ns(const struct unseen_children *unseen, const struct sampled_process *process)
{
    if (process->has_other_parent)
        return (int64_t)process->reaped_ns;
    if (is_command(unseen, process))
        return 0;
    return -(int64_t)(sampled_ns(process) + (unseen->launcher ? 0 : process->clock_start_ns));
}

void unseen_children_note_end(void *context, const struct sampled_process *process)
{
    struct unseen_children *unseen = context;
    unseen->settled_ns += correction_ns(unseen, process);
    if (is_command(unseen, process))
        unseen->command_seen_ns = process->clock_start_ns + sampled_ns(process);
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

/* A count is too low while an ended child has not been reaped, so the highest is kept. */
void unseen_children_count(struct unseen_children *unseen, const struct thread_table *table,
                           const pid_t *pids, size_t pid_count)
{
    int64_t cpu_ns = unseen->settled_ns + (int64_t)unseen->launcher_ns;
    for (size_t i = 0; i < table->process_count; i++) {
        const struct sampled_process *process = table->processes[i];
        bool is_there = pid_count > 0 && bsearch(&process->pid, pids, pid_count, sizeof *pids, by_number);
        cpu_ns += is_there ? (int64_t)process->reaped_ns : correction_ns(unseen, process);
    }
    if (cpu_ns >= (int64_t)LEAST_UNSEEN_NS)
        unseen->cpu_ns = MAX(unseen->cpu_ns, (uint64_t)cpu_ns);
}

uint64_t unseen_children_finish(struct unseen_children *unseen, const struct thread_table *table)
{
    const struct launcher *launcher = unseen->launcher;
    bool command_has_ended =
        launcher && !thread_table_find(table, launcher->command_pid) && launcher_await(launcher);
    unseen_children_read(unseen, table, true);
    size_t pid_count;
    SCOPED(free_memory) pid_t *pids = proc_processes(&pid_count);
    unseen_children_count(unseen, table, pids, pid_count);
    return command_has_ended ? excess(launcher->command_ns, unseen->command_seen_ns) : 0;
}
