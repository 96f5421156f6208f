#include "sampler/ptrace/contention.h"

#include "base/clock.h"
#include "base/memory.h"

/* For a thread that is born during the run. The others get their first sample at once. */
#define FIRST_SAMPLE_WITHIN_NS (100 * NS_PER_MS)
#define NEXT_SAMPLE_WITHIN_NS NS_PER_S
#define SELF_TRACING_NS (100 * NS_PER_MS)

/* Others may have been handed out since, as to threads of our own. */
enum { NEWEST_PIDS = 4 };

/* One that is about to do so has just made a child that sends no signal at its end. */
static bool is_about_to_trace_itself(pid_t pid)
{
    struct thread_stat stat;
    pid_t newest = proc_load().newest_pid;
    for (pid_t child = newest; child > newest - NEWEST_PIDS; child--)
        if (proc_stat(child, child, &stat) && stat.parent == pid && stat.exit_signal == 0)
            return clock_ns(CLOCK_BOOTTIME) < stat.start_ns + SELF_TRACING_NS;
    return false;
}

static bool is_lively(const struct follow *follow, const struct round *round)
{
    return !follow->standing || round->woke_ns < follow->moved_ns + LIVELY_NS;
}

static bool may_be_contended(struct follow *const *follows, size_t count, const struct round *round,
                             int cpu_count)
{
    bool has_siblings = false;
    for (size_t i = 0; i < count; i++) {
        if (!is_lively(follows[i], round))
            continue;
        if (follows[i]->has_queued)
            return true;
        has_siblings |= follows[i]->thread->process->has_several_active;
    }
    return has_siblings && proc_load().runnable > cpu_count;
}

bool contention_probe(struct follow *const *follows, size_t count, const struct round *round, int cpu_count)
{
    if (round->cpu == NO_CPU || round->freeze || round->is_prompt ||
        !may_be_contended(follows, count, round, cpu_count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (is_lively(follows[i], round))
            thread_files_times(&follows[i]->files, &follows[i]->probed_times);
    return true;
}

void contention_note(struct follow *follow, const struct sched_times *before)
{
    /* Our own stop makes it wait twice. */
    follow->has_queued = excess(follow->times.queued_ns, before->queued_ns) > 2 * LONGEST_SWITCH_NS;
}

bool contention_allows_stop(struct follow *follow, const struct round *round)
{
    if (!round->probed || follow->files.coarse)
        return true;
    if (follow->times.run_ns > follow->probed_times.run_ns) {
        /* Without a real-time priority, that child gets the CPU between our steps. */
        if (!round->preempts && is_about_to_trace_itself(follow->files.pid))
            return false;
        follow->resuming_ns +=
            MIN(excess(follow->times.queued_ns, follow->probed_times.queued_ns), LONGEST_SWITCH_NS);
        follow->was_probed = true;
        return true;
    }
    follow->has_queued = true;
    if (follow->is_from_start && !follow->place.pc)
        return true;
    return round->woke_ns > MAX(follow->sampled_ns, follow->blocked_ns) +
                                (follow->place.pc ? NEXT_SAMPLE_WITHIN_NS : FIRST_SAMPLE_WITHIN_NS);
}
