#include "sampler/ptrace/running_thread_probe.h"

#include "base/clock.h"

/* Long enough for the child to get a CPU on a busy machine, and to attach. */
#define SELF_TRACING_NS (100 * NS_PER_MS)

/* Other ids may have been handed out since the child's, as to threads of our own. */
enum { NEWEST_PIDS = 4 };

/* A process cannot trace its own threads, so it has a child do that. It makes that child by a clone() with no
 * exit signal, which fork() and posix_spawn() never do. */
bool is_about_to_trace_itself(pid_t pid)
{
    struct thread_stat stat;
    pid_t newest = proc_load().newest_pid;
    for (pid_t child = newest; child > newest - NEWEST_PIDS; child--)
        if (proc_stat(child, child, &stat) && stat.parent == pid && stat.exit_signal == 0)
            return clock_ns(CLOCK_BOOTTIME) < stat.start_ns + SELF_TRACING_NS;
    return false;
}

/* A sibling that has just woken could still run first. That only delays the stop, unless it is about to trace
 * its own process. */
static bool has_own_cpu(struct thread_sampler *sampler, const struct tick *tick)
{
    const struct thread_state *state = &sampler->state;
    struct sched_times *times = &sampler->probed_times;
    return sampler->next_tick <= tick->number && thread_state_was_running(state, tick) &&
           !state->has_queued && !sampler->is_served_by_perf && !sampler->thread->process->has_sanitizer &&
           thread_files_times(&sampler->files, times) && !sampler->files.coarse &&
           thread_has_run_throughout(state, tick, times) && !thread_has_queued(state, times);
}

struct thread_sampler *find_sole_runner(struct thread_sampler *const *samplers, size_t count,
                                        const struct tick *tick)
{
    struct thread_sampler *runner = NULL;
    for (size_t i = 0; i < count; i++) {
        if (samplers[i]->state.stat.state != 'R')
            continue;
        /* The scheduler may choose the other one next. */
        if (runner)
            return NULL;
        runner = samplers[i];
    }
    if (!runner || !tick->preempts || tick->is_prompt)
        return NULL;
    runner->has_own_cpu = has_own_cpu(runner, tick);
    return runner->has_own_cpu ? runner : NULL;
}

static bool may_be_contended(struct thread_sampler *const *samplers, size_t count, const struct tick *tick,
                             int cpu_count)
{
    bool has_siblings = false;
    for (size_t i = 0; i < count; i++) {
        if (!thread_state_may_run(&samplers[i]->state, tick))
            continue;
        if (samplers[i]->state.has_queued)
            return true;
        has_siblings |= samplers[i]->thread->process->has_several_active;
    }
    return has_siblings && proc_load().runnable > cpu_count;
}

bool probe_running_thread(struct thread_sampler *const *samplers, size_t count, const struct tick *tick,
                          int cpu_count)
{
    if (tick->cpu == NO_CPU || tick->freeze || tick->is_prompt ||
        !may_be_contended(samplers, count, tick, cpu_count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (thread_state_may_run(&samplers[i]->state, tick))
            thread_files_times(&samplers[i]->files, &samplers[i]->probed_times);
    return true;
}
