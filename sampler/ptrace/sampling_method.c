#include "sampler/ptrace/sampling_method.h"

static bool stack_fits_perf(const struct thread_sampler *sampler)
{
    return sampler->thread->hints.extent.recent_size < LARGEST_PERF_COPY / 2;
}

/* A thread whose stacks would lose frames gets a perf event only for its safety, never for accuracy. */
static bool perf_loses_nothing(const struct thread_sampler *sampler)
{
    return stack_fits_perf(sampler) && !sampler->thread->hints.needs_stop;
}

/* A perf event is better than following, which slows the thread and keeps other tracers from it; but only if
 * it gives whole stacks, in calls too. */
static bool perf_suffices(const struct thread_sampler *sampler, const struct tick *tick)
{
    return perf_sampler_coverage(&sampler->perf) == PERF_ALL_CODE && sampler->thread->hints.was_whole &&
           stack_fits_perf(sampler) && !tick->freeze;
}

static bool is_misplaced(const struct thread_sampler *sampler, const struct tick *tick)
{
    return sampler->state.is_misplaced && tick->cpu == NO_CPU && !tick->freeze && !tick->is_prompt;
}

/* LeakSanitizer fails if it finds a thread traced. */
static bool would_gain_from_all_code(const struct thread_sampler *sampler, const struct tick *tick)
{
    return (sampler->thread->process->has_sanitizer || sampler->wakings.is_high) &&
           perf_loses_nothing(sampler) && !tick->freeze && !tick->is_prompt;
}

/* A perf event is also better than those stops, and than one from another CPU, unless a walk has just needed
 * more than its copy, or the maps. */
bool method_prefers_perf(const struct thread_sampler *sampler, const struct tick *tick,
                         enum perf_coverage perf)
{
    bool is_wanted = (perf == PERF_ALL_CODE && would_gain_from_all_code(sampler, tick)) ||
                     (perf > PERF_OPENING && is_misplaced(sampler, tick) && perf_loses_nothing(sampler));
    const struct snapshot_hints *hints = &sampler->thread->hints;
    bool needs_maps = tick->woke_ns < hints->maps_until_ns && !sampler->thread->process->has_sanitizer;
    return is_wanted && hints->held_walks <= 0 && !needs_maps;
}

bool method_can_use_perf(const struct thread_sampler *sampler)
{
    return perf_sampler_coverage(&sampler->perf) != PERF_NONE && perf_loses_nothing(sampler);
}

void method_review(struct thread_sampler *sampler, const struct tick *tick)
{
    struct tracee *tracee = &sampler->tracee;
    struct stop_history *history = &tracee->history;
    if (tick->no_stop)
        return;
    bool use_perf = perf_suffices(sampler, tick);
    if (stop_history_prefers_perf(history))
        perf_sampler_request(&sampler->perf, PERF_FOR_SAFETY);
    else if (is_misplaced(sampler, tick) && perf_loses_nothing(sampler))
        perf_sampler_request(&sampler->perf, PERF_FOR_ACCURACY);
    else if (would_gain_from_all_code(sampler, tick))
        perf_sampler_request(&sampler->perf, PERF_FOR_ALL_CODE);
    if (history->caution < CAUTION_CUT && history->is_fragile && tracee->phase == TRACEE_FREE)
        history->caution = use_perf ? CAUTION_SPARED : CAUTION_NONE;
    following_budget_review(&sampler->budget, tracee, tick->woke_ns, tick->preempts);
    if (use_perf && !tracee->suspect_read.size)
        tracee->calls_left = 0;
}

bool method_should_follow(const struct thread_sampler *sampler, enum perf_coverage perf, uint64_t now_ns)
{
    const struct tracee *tracee = &sampler->tracee;
    bool adds_stacks = perf <= PERF_OPENING || (perf == PERF_ALL_CODE && !sampler->thread->hints.was_whole);
    return tracee->history.caution >= CAUTION_CUT && !tracee->history.must_not_follow &&
           tracee->phase == TRACEE_FREE && adds_stacks &&
           following_budget_is_earned(&sampler->budget, now_ns);
}

unsigned method_gaps(const struct thread_sampler *sampler, const struct tick *tick)
{
    if (method_can_use_perf(sampler))
        return 0;
    if (is_misplaced(sampler, tick))
        return perf_loses_nothing(sampler) ? GAP_REMOTE_STOPS : GAP_ONLY_REMOTE_STOPS;
    /* Only where an event was asked for: a Python thread, or a frozen one, would be stopped in any case. */
    return sampler->wakings.is_high && would_gain_from_all_code(sampler, tick) ? GAP_OFTEN_WOKEN : 0;
}
