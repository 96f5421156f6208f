#include "sampler/ptrace/sampling_method.h"

#include "attach/call_rules.h"
#include "base/memory.h"
#include "sampler/ptrace/timing.h"

/* A cut is risked only after this many perf samples, and while fewer than one in this many were exposed. */
enum { SAMPLES_PER_EXPOSED = 5 };

static bool stack_fits_perf(const struct thread_sampler *sampler)
{
    return sampler->thread->hints.extent.recent_size < LARGEST_PERF_COPY / 2;
}

/* A thread whose stacks would lose frames gets a perf event only for its safety, never for accuracy. */
static bool perf_loses_nothing(const struct thread_sampler *sampler)
{
    return stack_fits_perf(sampler) && !sampler->thread->hints.needs_stop;
}

static bool perf_lacks_frames(const struct thread_sampler *sampler)
{
    return !perf_loses_nothing(sampler) || sampler->thread->hints.left_perf_copy;
}

/* A perf event is better than following, which slows the thread and keeps other tracers from it; but only if
 * it gives whole stacks, in calls too. */
static bool perf_suffices(const struct thread_sampler *sampler, const struct tick *tick)
{
    return perf_sampler_coverage(&sampler->perf) == PERF_ALL_CODE && sampler->thread->hints.was_whole &&
           (STOPS_SHOW_CALLS ? stack_fits_perf(sampler) : !perf_lacks_frames(sampler)) && !tick->freeze;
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

enum perf_coverage method_perf_coverage(const struct thread_sampler *sampler)
{
    bool is_due = !STOPS_SHOW_CALLS && sampler->perf.purpose == PERF_UNWANTED;
    return is_due ? PERF_OPENING : perf_sampler_coverage(&sampler->perf);
}

static bool can_follow(const struct thread_sampler *sampler, uint64_t now_ns)
{
    return !sampler->tracee.history.must_not_follow && following_budget_is_earned(&sampler->budget, now_ns);
}

/* A stop at a moment of our choice cuts a call about as often as a perf sample lands in one. An event that
 * does not see the kernel leaves only the thread's system time to go by. */
static bool is_seldom_exposed(const struct thread_sampler *sampler, const struct tick *tick)
{
    const struct call_exposure *exposure = &sampler->exposure;
    uint64_t unseen = perf_sampler_coverage(&sampler->perf) == PERF_USER_CODE
                          ? excess(sampler->state.stat.system_ns, exposure->first_system_ns) / tick->period_ns
                          : 0;
    return !sampler->tracee.history.blocks_in_transfers &&
           (exposure->samples_in_calls + unseen) * SAMPLES_PER_EXPOSED <
               MAX(exposure->samples + unseen, SAMPLES_PER_EXPOSED);
}

/* Where a first cut cannot be repaired, a stop that risks one begins following. Without that, only a thread
 * whose calls have all been harmless is stopped. */
static bool may_risk_cut(const struct thread_sampler *sampler, const struct tick *tick)
{
    const struct stop_history *history = &sampler->tracee.history;
    return history->caution < CAUTION_CUT && (can_follow(sampler, tick->woke_ns) || !history->is_fragile);
}

bool method_would_stop(const struct thread_sampler *sampler, const struct tick *tick)
{
    return !STOPS_SHOW_CALLS && may_risk_cut(sampler, tick) && is_seldom_exposed(sampler, tick);
}

bool method_would_soon_follow(const struct thread_sampler *sampler, const struct tick *tick)
{
    const struct thread_state *state = &sampler->state;
    uint64_t run_ns = state->times.run_ns - sampler->exposure.first_run_ns;
    /* Interrupts give any thread some system time, and the wait then begins again. */
    uint64_t system_ns = excess(state->stat.system_ns, sampler->exposure.first_system_ns);
    return !STOPS_SHOW_CALLS && !tick->no_stop && !tick->is_prompt && may_risk_cut(sampler, tick) &&
           !state->has_woken && system_ns < CLEAR_OF_CALLS_NS / 2 && run_ns < 5 * CLEAR_OF_CALLS_NS;
}

void method_note_perf_sample(struct thread_sampler *sampler, const struct raw_sample *sample)
{
    if (sample->observation.source != SOURCE_PERF_CLOCK || sample->kind != SAMPLE_SNAPSHOT)
        return;
    sampler->exposure.samples++;
    if (sample->may_be_in_call) {
        struct syscall_entry call = arch_call_in_progress(&sample->snapshot.registers);
        sampler->exposure.samples_in_calls += call_is_easily_cut(&call);
    }
}

/* Without repairs, a thread that has a perf event is stopped only for frames on the heap. */
static bool is_spared(const struct thread_sampler *sampler, const struct tick *tick)
{
    if (STOPS_SHOW_CALLS)
        return sampler->tracee.history.is_fragile && perf_suffices(sampler, tick);
    if (method_perf_coverage(sampler) == PERF_NONE)
        return !may_risk_cut(sampler, tick);
    return !sampler->thread->hints.needs_stop || sampler->exposure.samples < SAMPLES_PER_EXPOSED ||
           !method_would_stop(sampler, tick);
}

bool method_needs_perf_for_safety(const struct thread_sampler *sampler)
{
    const struct thread_state *state = &sampler->state;
    if (STOPS_SHOW_CALLS)
        return stop_history_prefers_perf(&sampler->tracee.history);
    return state->has_woken || !state->is_from_start || (state->stat.state == 'R' && !state->stop.restarts);
}

void method_review(struct thread_sampler *sampler, const struct tick *tick)
{
    struct tracee *tracee = &sampler->tracee;
    struct stop_history *history = &tracee->history;
    if (tick->no_stop)
        return;
    bool use_perf = perf_suffices(sampler, tick);
    if (method_needs_perf_for_safety(sampler))
        perf_sampler_request(&sampler->perf, PERF_FOR_SAFETY);
    else if (is_misplaced(sampler, tick) && perf_loses_nothing(sampler))
        perf_sampler_request(&sampler->perf, PERF_FOR_ACCURACY);
    else if (would_gain_from_all_code(sampler, tick))
        perf_sampler_request(&sampler->perf, PERF_FOR_ALL_CODE);
    if (history->caution < CAUTION_CUT && tracee->phase == TRACEE_FREE)
        history->caution = is_spared(sampler, tick) ? CAUTION_SPARED : CAUTION_NONE;
    following_budget_review(&sampler->budget, tracee, tick->woke_ns, tick->preempts);
    if (use_perf && !tracee->suspect_read.size)
        tracee->calls_left = 0;
}

bool method_should_follow(const struct thread_sampler *sampler, const struct tick *tick,
                          enum perf_coverage perf)
{
    const struct tracee *tracee = &sampler->tracee;
    if (tracee->phase != TRACEE_FREE || !can_follow(sampler, tick->woke_ns))
        return false;
    if (!STOPS_SHOW_CALLS)
        return !tick->no_stop &&
               (perf == PERF_NONE || (perf > PERF_OPENING && (perf_lacks_frames(sampler) || tick->freeze)));
    bool adds_stacks = perf <= PERF_OPENING || (perf == PERF_ALL_CODE && !sampler->thread->hints.was_whole);
    return tracee->history.caution >= CAUTION_CUT && adds_stacks;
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
