#include "sampler/ptrace/following_budget.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/perf_events/perf_sampler.h"

/* Following may cost a thread this share of its time. */
enum { MOST_FOLLOWING_PERCENT = 15 };
#define CALL_EARNED_IN_NS (2 * CALL_STOP_NS * 100 / MOST_FOLLOWING_PERCENT)
#define SPELL_EARNED_IN_NS (FIRST_FOLLOWED_CALLS * CALL_EARNED_IN_NS)

/* An exec can end an event. */
#define SILENT_EVENT_NS NS_PER_S
#define NOT_BLOCKING_AFTER_NS NS_PER_S

static bool wants_perf(const struct stop_history *history)
{
    return history->caution || history->is_fragile;
}

void cut_thread_prepare(struct sampled_thread *thread, uint64_t period_ns)
{
    if (thread->perf_state != PERF_WANTED &&
        (thread->perf_state != PERF_UNASKED || !wants_perf(&thread->history)))
        return;
    /* A sample is then close to its tick. The odd ratio keeps it out of step with the target's own timers. */
    thread->perf = perf_event_create(thread->files.tid, period_ns * 382 / 1000);
    thread->perf_state = thread->perf ? PERF_OPEN : PERF_REFUSED;
}

void cut_thread_release(struct sampled_thread *thread)
{
    perf_event_destroy(TAKE(thread->perf));
    thread->perf_state = PERF_UNASKED;
}

static struct perf_event *perf_of(const struct follow *follow)
{
    return follow->thread->perf_state == PERF_OPEN ? follow->thread->perf : NULL;
}

/* Then it is better than following, which slows the thread, and keeps other tracers from it. */
static bool perf_suffices(const struct follow *follow, const struct round *round)
{
    const struct snapshot_hints *hints = &follow->thread->hints;
    bool stack_fits = hints->was_whole && hints->extent.recent_size < PERF_STACK_BYTES / 2;
    return perf_of(follow) && perf_event_sees_kernel(perf_of(follow)) && stack_fits && !round->freeze;
}

/* A followed thread stands still for as long as its stopper waits for a CPU. */
static uint64_t take_stopper_delay_ns(struct follow *follow, const struct round *round)
{
    struct sched_times own = {0};
    if (!round->preempts)
        proc_times(getpid(), gettid(), &own);
    uint64_t delay_ns = follow->stopper_queued_ns ? excess(own.queued_ns, follow->stopper_queued_ns) : 0;
    follow->stopper_queued_ns = own.queued_ns;
    return follow->tracee.call_stops > follow->reviewed_call_stops ? delay_ns : 0;
}

static uint64_t affordable_calls(struct follow *follow, const struct round *round)
{
    uint64_t earned = excess(round->woke_ns / CALL_EARNED_IN_NS, follow->sampled_ns / CALL_EARNED_IN_NS);
    uint64_t lost = take_stopper_delay_ns(follow, round) / (2 * CALL_STOP_NS);
    return excess(MIN(follow->tracee.calls_left, FIRST_FOLLOWED_CALLS) + earned, lost);
}

void cut_thread_review(struct follow *follow, const struct round *round)
{
    struct tracee *tracee = &follow->tracee;
    struct stop_history *history = &tracee->history;
    if (wants_perf(history))
        atomic_compare_exchange_strong(&follow->thread->perf_state, &(enum perf_state){PERF_UNASKED},
                                       PERF_WANTED);
    if (history->caution < CAUTION_CUT && history->is_fragile && tracee->phase == TRACEE_FREE)
        history->caution = perf_suffices(follow, round) ? CAUTION_SPARED : CAUTION_NONE;
    if (tracee->calls_left == 0) {
        follow->stopper_queued_ns = 0;
        return;
    }
    bool hands_over = perf_suffices(follow, round) && !tracee->doubted.size;
    tracee->calls_left = hands_over ? 0 : affordable_calls(follow, round);
    follow->reviewed_call_stops = tracee->call_stops;
    follow->followed_ns = follow->sampled_ns = round->woke_ns;
}

bool cut_thread_awaits_perf(const struct follow *follow, const struct round *round)
{
    return follow->thread->perf_state == PERF_WANTED && !round->is_prompt;
}

bool cut_thread_wants_spell(const struct follow *follow, const struct round *round)
{
    const struct stop_history *history = &follow->tracee.history;
    const struct perf_event *perf = perf_of(follow);
    bool adds_stacks = !perf || (perf_event_sees_kernel(perf) && !follow->thread->hints.was_whole);
    return history->caution >= CAUTION_CUT && !history->must_not_follow &&
           follow->tracee.phase == TRACEE_FREE && adds_stacks &&
           round->woke_ns > follow->followed_ns + SPELL_EARNED_IN_NS;
}

bool cut_thread_has_stopped_blocking(const struct follow *follow, const struct round *round)
{
    return follow->tracee.history.caution == CAUTION_CUT &&
           round->woke_ns > follow->blocked_ns + NOT_BLOCKING_AFTER_NS;
}

static struct raw_sample *running(const struct follow *follow, const struct round *round, bool in_call)
{
    struct raw_sample *sample = follow_dispatch(follow, round, ACTIVITY_RUNNING);
    sample->observation.call = (struct syscall_entry){.number = in_call ? UNKNOWN_SYSCALL : NO_SYSCALL};
    sample->observation.remote = false;
    return sample;
}

struct raw_sample *cut_thread_take_perf_sample(struct follow *follow, const struct round *round)
{
    struct perf_sample taken;
    if (!perf_of(follow) || !perf_event_take(perf_of(follow), &taken))
        return NULL;
    struct raw_sample *sample = running(follow, round, taken.in_call);
    sample->kind = SAMPLE_SNAPSHOT;
    sample->snapshot = taken.snapshot;
    sample->is_complete = sample->cannot_stop = true;
    follow->sampled_ns = round->woke_ns;
    return sample;
}

struct raw_sample *cut_thread_stand_in(struct follow *follow, const struct round *round, bool has_run)
{
    const struct perf_event *perf = perf_of(follow);
    bool misses_calls = perf && !perf_event_sees_kernel(perf);
    bool is_silent = round->woke_ns > MAX(follow->sampled_ns, follow->blocked_ns) + SILENT_EVENT_NS;
    if (follow->thread->perf_state == PERF_WANTED || (perf && (!has_run || !(misses_calls || is_silent))))
        return NULL;
    /* Its time must not be put on the other samples: spells begin where the thread waits, and are no fair
     * choice of its work. Where a perf event sees only the thread's own code, it was probably in a call, and
     * remote samples in calls get no more than its system time. */
    *round->gaps |= GAP_CUT_THREAD;
    struct raw_sample *sample = running(follow, round, misses_calls);
    sample->observation.remote = misses_calls;
    return sample;
}
