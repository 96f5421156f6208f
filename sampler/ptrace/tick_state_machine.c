#include "sampler/ptrace/tick_state_machine.h"

#include "base/memory.h"
#include "sampler/ptrace/timing.h"

#include <sched.h>
#include <sys/syscall.h>

/* A thread that has waited this long is left to the idle scan, which costs less and notices it a tick late.
 */
#define IDLE_AFTER_NS (5 * NS_PER_S)
/* Many timeslices, so that a runnable thread has had one. For this long, a thread counts as having just
 * moved, blocked or been born. */
#define RECENT_NS (100 * NS_PER_MS)
/* A hundred ticks at the default rate. What none of them has seen a thread do, it is taken to do no longer.
 */
#define LONG_AGO_NS NS_PER_S

/* By the kernel's own tick, which is how far a running thread's time can lag. */
#define PERF_SAMPLE_SLACK_NS (20 * NS_PER_MS)

enum { OVERDUE_PERIODS = 4 };

/* A decision in the making. `now` begins as a copy of `was`. */
struct step {
    const struct thread_state *was;
    struct thread_state *now;
    const struct tick *tick;
    const struct thread_facts *facts;
    struct decision *decision;
};

struct thread_state thread_state_initial(const struct sched_times *times, const struct thread_stat *stat,
                                         bool is_reported_waiting, bool is_from_start, uint64_t now_ns)
{
    return (struct thread_state){
        .times = *times,
        .stat = *stat,
        .sleep = {.is_since_stop = true, .times = *times, .since_ns = now_ns},
        .perf_run_ns = times->run_ns,
        .kernel_run_ns = times->run_ns,
        .decided_ns = now_ns,
        .moved_ns = now_ns,
        .blocked_ns = now_ns,
        .sampled_ns = now_ns,
        .is_reported_waiting = is_reported_waiting,
        .has_woken = is_reported_waiting,
        .has_queued = true,
        .is_from_start = is_from_start,
    };
}

static bool is_realtime(const struct thread_state *state)
{
    int policy = state->stat.policy;
    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

int thread_state_cpu(const struct thread_state *state)
{
    return is_realtime(state) || state->fallback.is_remote ? NO_CPU : state->stat.cpu;
}

bool thread_state_is_local(const struct thread_state *state, const struct tick *tick)
{
    return tick->cpu != NO_CPU && thread_state_cpu(state) == tick->cpu;
}

bool thread_state_may_run(const struct thread_state *state, const struct tick *tick)
{
    return !state->is_reported_waiting || tick->woke_ns <= state->moved_ns + RECENT_NS;
}

bool thread_state_was_running(const struct thread_state *state, const struct tick *tick)
{
    return state->position == POSITION_RELEASED && state->stat.state == 'R' &&
           thread_state_is_local(state, tick) && !tick->freeze;
}

/* The kernel has not booked the timer's latency, nor the waking after our release, which takes half of that.
 */
bool thread_has_run_throughout(const struct thread_state *state, const struct tick *tick,
                               const struct sched_times *times)
{
    uint64_t booked_ns = times->run_ns - state->times.run_ns + times->queued_ns - state->times.queued_ns;
    return thread_state_was_running(state, tick) && times->timeslices == state->times.timeslices + 1 &&
           state->stop.released_ns + booked_ns + TIMER_LATENCY_NS * 3 / 2 > tick->woke_ns;
}

/* Our own stop makes it wait twice. */
bool thread_has_queued(const struct thread_state *state, const struct sched_times *times)
{
    return excess(times->queued_ns, state->times.queued_ns) > 2 * CONTEXT_SWITCH_NS;
}

bool thread_state_is_at(const struct thread_state *state, const struct blocked_at *place)
{
    return place->sp == state->place.sp && place->pc == state->place.pc;
}

struct blocked_at thread_state_recall_call(const struct thread_state *state, struct blocked_at place)
{
    if (place.call.number == SYS_restart_syscall && thread_state_is_at(state, &place))
        place.call.number = state->place.call.number;
    return place;
}

struct observation thread_state_observation(const struct thread_state *state, const struct tick *tick,
                                            enum activity activity)
{
    return (struct observation){.activity = activity,
                                .tick = tick->number,
                                .ticks = 1,
                                .skipped_ticks = (uint32_t)tick->skipped,
                                .remote = !thread_state_is_local(state, tick),
                                .call = state->place.call};
}

static bool is_runnable(const struct step *step)
{
    return step->now->stat.state == 'R';
}

static bool is_unchanged(const struct step *step)
{
    return sched_times_equal(&step->was->times, &step->facts->times);
}

static uint64_t run_since_last_tick_ns(const struct step *step)
{
    return step->facts->times.run_ns - step->was->times.run_ns;
}

static uint64_t new_timeslices(const struct step *step)
{
    return step->facts->times.timeslices - step->was->times.timeslices;
}

static bool is_within(const struct step *step, uint64_t duration_ns, uint64_t since_ns)
{
    return since_ns && step->tick->woke_ns <= since_ns + duration_ns;
}

static bool knows_who_runs(const struct step *step)
{
    return step->tick->is_probed || step->tick->is_behind_runner;
}

/* Where that is known. */
static bool has_the_cpu(const struct step *step)
{
    return !step->tick->is_behind_runner && step->facts->times.run_ns > step->facts->probed_times.run_ns;
}

/* Reports. */

static struct observation *observe(struct step *step, enum activity activity)
{
    struct observation *observation = &step->decision->observation;
    *observation = thread_state_observation(step->now, step->tick, activity);
    if (step->now->position == POSITION_BLOCKED)
        observation->times = step->now->times;
    step->now->is_reported_waiting = activity_lasts(activity);
    return observation;
}

static enum action report_same_stack(struct step *step, enum activity activity)
{
    observe(step, activity)->same_stack = true;
    return ACTION_REPORT;
}

static enum action forget_stack(struct step *step)
{
    step->now->position = POSITION_UNKNOWN;
    return step->now->is_reported_waiting ? report_same_stack(step, ACTIVITY_UNKNOWN) : ACTION_NONE;
}

static struct observation *observe_at(struct step *step, struct blocked_at place)
{
    struct thread_state *now = step->now;
    now->place = thread_state_recall_call(now, place);
    now->position = is_runnable(step) ? POSITION_UNKNOWN : POSITION_BLOCKED;
    if (now->position == POSITION_BLOCKED) {
        now->stop.is_superseded = true;
        now->stop.restarts = false;
    }
    return observe(step, activity_of(now->stat.state));
}

static enum action report_without_stack(struct step *step, bool truncated)
{
    observe_at(step, (struct blocked_at){.call.number = truncated ? UNKNOWN_SYSCALL : NO_SYSCALL})
        ->truncated = truncated;
    return ACTION_REPORT;
}

/* Stops. */

/* Its sample is taken when it has stopped: see stop_outcome.h. */
static enum action interrupt(struct step *step, enum action how)
{
    struct thread_state *now = step->now;
    if (step->facts->is_interrupted == UNASKED)
        return how;
    if (step->facts->is_interrupted == YES) {
        now->stop = (struct stop_record){
            .tick = step->tick->number,
            .last_tick = step->tick->number,
            .woke_ns = step->tick->woke_ns,
            .times = now->times,
            .was_blocked = !is_runnable(step),
            .is_for_kernel = step->facts->prefers_perf && step->facts->perf == PERF_USER_CODE,
            .ran_throughout = step->facts->has_stat == UNASKED,
            .was_running = step->decision->was_probed,
            .waited_ns = now->position == POSITION_BLOCKED ? step->tick->woke_ns - now->moved_ns : 0,
            .waited_at_run_ns = step->was->times.run_ns,
        };
        now->sleep.is_since_stop = false;
    }
    return forget_stack(step);
}

static bool was_stopped_in_wait(const struct thread_state *state)
{
    return state->stop.was_blocked && state->stop.restarts;
}

/* It has been asked to stop, or is under repair: either way its stack does not change. */
static enum action decide_traced(struct step *step)
{
    enum activity activity = activity_of(step->now->stat.state);
    if (step->facts->phase != TRACEE_PENDING) {
        step->now->position = POSITION_UNKNOWN;
        return report_same_stack(step, activity == ACTIVITY_STOPPED ? ACTIVITY_QUEUED : activity);
    }
    if (activity != ACTIVITY_STOPPED && step->facts->is_interrupted == UNASKED)
        return ACTION_INTERRUPT_AGAIN;
    step->now->stop.last_tick = step->tick->number;
    return forget_stack(step);
}

/* Runnable threads. */

/* A stop takes a waiting fault off the userfaultfd's queue for a moment, and the thread may just be entering
 * another. A handler that has polled would then read EAGAIN. */
static bool has_userfaults(const struct thread_state *state, const struct tick *tick)
{
    return state->userfault_ns && tick->woke_ns <= state->userfault_ns + LONG_AGO_NS;
}

bool thread_avoids_stops(const struct thread_state *state, const struct tick *tick,
                         const struct thread_facts *facts)
{
    return tick->no_stop || facts->caution || has_userfaults(state, tick);
}

/* Whether the thread's perf event sees all that it does, and is giving samples. */
static bool perf_sees_all(const struct step *step)
{
    uint64_t unsampled_ns = excess(step->now->times.run_ns, step->now->perf_run_ns);
    return step->facts->perf == PERF_ALL_CODE &&
           unsampled_ns <= OVERDUE_PERIODS * step->tick->period_ns + PERF_SAMPLE_SLACK_NS;
}

/* A running sample without a stack, so that the thread's CPU time does not go to its other samples. Those are
 * all taken just after a wait, so they do not show its work evenly. */
static enum action report_unsampled(struct step *step)
{
    enum perf_coverage perf = step->facts->phase == TRACEE_FREE ? step->facts->perf : PERF_NONE;
    bool no_stop = step->tick->no_stop;
    /* The front sets its system time aside. */
    if (perf == PERF_USER_CODE && step->now->stat.system_ns > step->was->stat.system_ns)
        step->decision->gaps = no_stop ? GAP_KERNEL_TIME : GAP_CUT_THREAD;
    /* A dump waits for the event's first sample. */
    bool awaits_perf = no_stop || (step->facts->cannot_repair && step->tick->is_prompt);
    if (perf != PERF_NONE && (awaits_perf || perf != PERF_ALL_CODE || perf_sees_all(step)))
        return forget_stack(step);
    /* Where no event could be opened, the perf sampler has noted why. */
    step->decision->gaps =
        no_stop || (step->facts->cannot_repair && perf == PERF_ALL_CODE) ? 0 : GAP_CUT_THREAD;
    step->now->position = POSITION_UNKNOWN;
    struct observation *observation = observe(step, ACTIVITY_RUNNING);
    observation->call = (struct syscall_entry){.number = NO_SYSCALL};
    observation->remote = false;
    return ACTION_REPORT;
}

/* One that has not blocked for long is all but sure to be in no transfer. Without repairs, a call that never
 * blocks matters too, and shows as system time. */
static bool is_clear_of_calls(const struct step *step)
{
    const struct thread_facts *facts = step->facts;
    if (facts->cannot_repair)
        return facts->caution != CAUTION_STRICT && !has_userfaults(step->now, step->tick) &&
               excess(facts->times.run_ns, step->now->kernel_run_ns) > CLEAR_OF_CALLS_NS;
    return facts->caution == CAUTION_CUT && !is_within(step, LONG_AGO_NS, step->now->blocked_ns);
}

static enum action decide_without_stop(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    bool may_follow = facts->should_be_followed && is_clear_of_calls(step);
    return may_follow && facts->is_interrupted != NO ? interrupt(step, ACTION_INTERRUPT_AND_FOLLOW)
                                                     : report_unsampled(step);
}

/* Whether it may still be in a call in which it has slept. A stop would then start the timeout again, even
 * one that has just expired. */
static bool may_be_waking(const struct step *step)
{
    const struct thread_state *now = step->now;
    uint64_t ran_ns = now->times.run_ns - now->sleep.times.run_ns;
    bool knows_call = now->position == POSITION_BLOCKED;
    bool is_fragile = !knows_call || call_is_fragile_on_waking(&now->place.call, step->facts->has_seccomp);
    if (!now->sleep.is_since_stop || step->facts->times_are_coarse)
        return false;
    /* On a contended CPU its way out of the call is slow: its caches are cold, and each preemption, ours too,
     * is booked as its run time. After a long wait, that much caution costs few samples. */
    bool is_contended = knows_who_runs(step) || now->has_queued;
    bool may_time_out = call_has_timeout(&now->place.call) ||
                        call_rule(now->place.call.number)->timeout == TIMEOUT_OF_DESCRIPTOR;
    if (is_fragile && knows_call && may_time_out && is_contended &&
        !is_within(step, BRIEF_WAIT_NS, now->sleep.since_ns))
        return ran_ns < CALL_RETURN_NS + 2 * CONTEXT_SWITCH_NS;
    /* Only a thread that we have just pushed off its CPU shows an exact run time. Another's lags, and is
     * still used where a whole timeout is at stake. */
    bool risks_timeout = is_fragile && knows_call && call_has_timeout(&now->place.call);
    if (!thread_state_is_local(now, step->tick) && !risks_timeout)
        return ran_ns == 0 && now->times.timeslices == now->sleep.times.timeslices;
    return ran_ns < (is_fragile ? CALL_RETURN_NS : SWITCH_IN_NS);
}

/* A stop that may cut a call beyond repair begins following, so that no other need do so. */
static enum action interrupt_running(struct step *step)
{
    bool follows = step->facts->cannot_repair && step->facts->should_be_followed;
    return interrupt(step, follows ? ACTION_INTERRUPT_AND_FOLLOW : ACTION_INTERRUPT);
}

/* See running_thread_probe.h. One that has gone without a sample for long is stopped in any case. */
static enum action decide_on_contended_cpu(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    struct thread_state *now = step->now;
    if (!has_the_cpu(step)) {
        bool has_sample = now->place.pc;
        bool can_wait =
            (has_sample || !now->is_from_start) &&
            is_within(step, has_sample ? LONG_AGO_NS : RECENT_NS, MAX(now->sampled_ns, now->blocked_ns));
        now->has_queued = true;
        return can_wait ? forget_stack(step) : interrupt_running(step);
    }
    /* Without a real-time priority, the child that is to trace it gets the CPU between our steps. */
    if (!step->tick->preempts && facts->will_trace_itself != NO)
        return facts->will_trace_itself == YES ? forget_stack(step) : ACTION_CHECK_SELF_TRACING;
    step->decision->requeued_ns +=
        MIN(excess(facts->times.queued_ns, facts->probed_times.queued_ns), CONTEXT_SWITCH_NS);
    step->decision->was_probed = true;
    return interrupt_running(step);
}

/* Ticks that were left out can hide a whole wait. A thread that queues for a CPU after that may just have
 * been woken from it. */
static bool may_have_slept_unseen(const struct step *step)
{
    const struct thread_state *was = step->was;
    const struct thread_facts *facts = step->facts;
    uint64_t booked_ns = run_since_last_tick_ns(step) + facts->times.queued_ns - was->times.queued_ns;
    bool may_be_queued = knows_who_runs(step) ? !has_the_cpu(step) : step->now->has_queued;
    /* It must not go without samples for ever. */
    bool can_wait =
        !step->tick->is_prompt && is_within(step, LONG_AGO_NS, MAX(was->sampled_ns, was->blocked_ns));
    return can_wait && may_be_queued && new_timeslices(step) > 0 &&
           step->tick->number > was->decided_tick + 1 &&
           !is_within(step, booked_ns + BRIEF_WAIT_NS, was->decided_ns);
}

static enum action decide_runnable(struct step *step)
{
    const struct tick *tick = step->tick;
    if (thread_avoids_stops(step->now, tick, step->facts))
        return decide_without_stop(step);
    if (step->facts->prefers_perf && (step->facts->has_perf_sample || perf_sees_all(step)))
        return forget_stack(step);
    if (!tick->takes_any_thread && thread_state_cpu(step->now) != tick->cpu) {
        /* The next worker must see the same change. */
        step->now->times = step->was->times;
        return ACTION_HAND_OVER;
    }
    if (!step->facts->times_are_coarse && may_have_slept_unseen(step)) {
        step->now->sleep.is_since_stop = true;
        step->now->sleep.times = step->now->times;
        return forget_stack(step);
    }
    if (may_be_waking(step)) {
        if (step->now->position != POSITION_BLOCKED)
            return forget_stack(step);
        step->now->times = step->was->times;
        return report_same_stack(step, ACTIVITY_QUEUED);
    }
    if (step->facts->perf == PERF_OPENING && !tick->is_prompt)
        return forget_stack(step);
    return knows_who_runs(step) && !step->facts->times_are_coarse ? decide_on_contended_cpu(step)
                                                                  : interrupt_running(step);
}

/* Blocked threads. */

static enum answer survives_stop(const struct step *step)
{
    const struct thread_facts *facts = step->facts;
    if (step->tick->no_stop || step->now->stat.state == 'D' || facts->phase != TRACEE_FREE)
        return NO;
    if (step->now->stat.state == 'T')
        return YES;
    /* As under gVisor: only a stop gives a stack there, and repairs do work. */
    if (facts->syscall_file == SYSCALL_FILE_MISSING)
        return facts->caution ? NO : YES;
    return facts->stop_is_harmless;
}

static bool has_just_blocked(const struct step *step)
{
    return is_within(step, RECENT_NS, step->now->sleep.since_ns);
}

/* Whether it has done nothing since our stop but return to the wait that we have its stack of. */
static bool is_back_in_wait(const struct step *step)
{
    const struct thread_facts *facts = step->facts;
    return step->now->position == POSITION_RELEASED && step->now->stop.restarts &&
           (facts->is_located == NO || thread_state_is_at(step->now, &facts->place)) &&
           facts->times.timeslices <= step->was->times.timeslices + 1 &&
           (facts->times_are_coarse || run_since_last_tick_ns(step) < 2 * CONTEXT_SWITCH_NS);
}

static enum action copy_blocked(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    if (facts->has_copy != YES)
        return facts->has_copy == NO ? forget_stack(step) : ACTION_COPY_BLOCKED;
    step->decision->cannot_stop =
        step->tick->no_stop || facts->needs_registers || step->now->stat.state == 'D';
    observe_at(step, facts->place);
    return ACTION_REPORT_SNAPSHOT;
}

/* `syscall` cannot be read, and the thread may not be stopped. Where all other waits have stacks, a brief one
 * is better left to the samples around it. */
static enum action report_hidden_wait(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    if (facts->syscall_file == SYSCALL_FILE_MISSING)
        return is_unchanged(step) ? report_without_stack(step, true) : forget_stack(step);
    if (facts->shows_wait_channel == NO || facts->is_unmoved == NO)
        return forget_stack(step);
    if (facts->is_unmoved == UNASKED)
        return ACTION_CHECK_UNMOVED;
    step->decision->gaps = GAP_SYSCALL_FILE;
    return report_without_stack(step, true);
}

/* Where a blocked thread's stack can be had only by a stop, it gets one per wait. */
static enum action decide_stop_in_wait(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    /* A new sleeper has no `wchan` at first. Asked in this order, one that appears in between is not taken
     * for a wait that we may not stop. */
    if (facts->syscall_file == SYSCALL_FILE_DENIED && has_just_blocked(step) &&
        facts->shows_wait_channel == UNASKED)
        return ACTION_READ_WAIT_CHANNEL;
    if (is_back_in_wait(step)) {
        step->now->position = POSITION_BLOCKED;
        step->now->stop.restarts = false;
        return report_same_stack(step, activity_of(step->now->stat.state));
    }
    if (survives_stop(step) == UNASKED)
        return ACTION_CHECK_HARMLESS;
    /* Our alarm can break off a seizure, which the next tick then tries again. */
    bool tries_again = has_just_blocked(step) || (facts->cannot_repair && facts->is_out_of_date);
    if (survives_stop(step) == YES && (facts->is_interrupted != NO || tries_again))
        return interrupt(step, ACTION_INTERRUPT);
    return facts->is_located == YES ? copy_blocked(step) : report_hidden_wait(step);
}

static enum action decide_blocked(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    struct thread_state *now = step->now;
    if (!sched_times_equal(&now->sleep.times, &now->times))
        now->sleep.since_ns = step->tick->woke_ns;
    now->sleep.times = now->times;
    now->sleep.is_since_stop = true;
    if (facts->is_located == UNASKED)
        return ACTION_READ_SYSCALL;
    if (facts->is_located == NO && facts->syscall_file == SYSCALL_FILE_READABLE)
        return forget_stack(step);
    if (facts->had_userfault)
        now->userfault_ns = step->tick->woke_ns;
    if (facts->should_be_followed && facts->is_interrupted != NO && survives_stop(step) != NO)
        return survives_stop(step) == YES ? interrupt(step, ACTION_INTERRUPT_AND_FOLLOW)
                                          : ACTION_CHECK_HARMLESS;
    return facts->is_located == NO || facts->needs_registers ? decide_stop_in_wait(step) : copy_blocked(step);
}

/* Followed threads. */

/* It cannot leave the call without us, so its stack is the one that it entered with. */
static enum action copy_at_entry(struct step *step)
{
    if (step->facts->has_copy == UNASKED)
        return ACTION_COPY_AT_ENTRY;
    step->decision->cannot_stop = true;
    /* Following makes calls look longer than they are, as stops from another CPU do. */
    observe_at(step, step->facts->place)->remote |= is_runnable(step);
    return ACTION_REPORT_SNAPSHOT;
}

static enum action decide_followed(struct step *step)
{
    if (step->facts->has_unseen_stop == UNASKED)
        return ACTION_CHECK_UNSEEN_STOP;
    if (step->facts->has_unseen_stop == YES || step->now->stat.state == 't')
        return forget_stack(step);
    if (step->facts->phase == TRACEE_IN_CALL)
        return copy_at_entry(step);
    if (!is_runnable(step))
        return decide_blocked(step);
    return has_userfaults(step->now, step->tick) ? report_unsampled(step) : interrupt(step, ACTION_INTERRUPT);
}

/* Any thread. */

static enum action decide_by_stat(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    if (tracee_phase_is_followed(facts->phase))
        return decide_followed(step);
    if (facts->phase == TRACEE_PENDING && step->now->stat.state == 'D')
        return decide_blocked(step);
    if (facts->phase != TRACEE_FREE)
        return decide_traced(step);
    if (thread_belongs_to_kernel(&step->now->stat) && !(step->tick->no_stop && is_runnable(step)))
        return report_without_stack(step, false);
    return is_runnable(step) ? decide_runnable(step) : decide_blocked(step);
}

static enum action decide_moved(struct step *step)
{
    struct thread_state *now = step->now;
    const struct tick *tick = step->tick;
    /* Reading `stat` is a tenth of the pause. */
    if (step->facts->has_stat == UNASKED &&
        (step->facts->has_perf_sample || !thread_has_run_throughout(step->was, tick, &now->times)))
        return ACTION_READ_STAT;
    now->has_queued = thread_has_queued(step->was, &now->times);
    now->has_woken |= step->was->position == POSITION_BLOCKED;
    if (!is_runnable(step))
        now->blocked_ns = tick->woke_ns;
    enum action action = decide_by_stat(step);
    if (action == ACTION_HAND_OVER)
        return action;
    now->moved_ns = tick->woke_ns;
    if (!tick->preempts && !tick->freeze && tick->cpu != NO_CPU)
        cross_cpu_fallback_note_local(&now->fallback, tick->is_late);
    return action;
}

static enum action decide_still_blocked(struct step *step)
{
    const struct thread_state *now = step->now;
    /* One that has never been seen to wake is likely to stay blocked. */
    if (!is_within(step, now->has_woken ? IDLE_AFTER_NS : 2 * RECENT_NS, now->moved_ns) &&
        now->is_reported_waiting && step->facts->phase == TRACEE_FREE && !step->tick->freeze)
        return ACTION_MARK_IDLE;
    if (!thread_state_may_run(now, step->tick))
        return ACTION_NONE;
    /* `schedstat` does not show that it has been woken, until it has had a CPU. */
    if (step->facts->has_stat == UNASKED)
        return ACTION_READ_STAT;
    return is_runnable(step) ? report_same_stack(step, ACTIVITY_QUEUED) : ACTION_NONE;
}

static enum action decide(struct step *step)
{
    const struct thread_facts *facts = step->facts;
    struct thread_state *now = step->now;
    if (now->position == POSITION_BLOCKED && is_unchanged(step))
        return decide_still_blocked(step);
    /* A blocked thread that we have stopped is runnable only because of that, until it is back in its wait.
     * Its last observation stands meanwhile. */
    if (facts->phase == TRACEE_FREE && was_stopped_in_wait(now) && !facts->times_are_coarse) {
        now->stop.restarts = run_since_last_tick_ns(step) < 2 * CONTEXT_SWITCH_NS;
        if (now->stop.restarts && facts->has_stat == UNASKED)
            return ACTION_READ_STAT;
        if (now->stop.restarts && is_runnable(step)) {
            now->times.run_ns = step->was->times.run_ns;
            return ACTION_NONE;
        }
    }
    if (now->position == POSITION_RELEASED) {
        if (new_timeslices(step) == 0 && !facts->times_are_coarse && !was_stopped_in_wait(now))
            return report_same_stack(step, ACTIVITY_QUEUED);
        if (new_timeslices(step) == 1U + step->tick->is_probed)
            step->decision->requeued_ns =
                MIN(now->times.queued_ns - step->was->times.queued_ns, CONTEXT_SWITCH_NS);
    }
    if (facts->phase == TRACEE_PENDING && is_unchanged(step) && step->was->stat.state == 'R') {
        now->stop.last_tick = step->tick->number;
        return ACTION_NONE;
    }
    return decide_moved(step);
}

struct decision thread_decide(const struct thread_state *state, const struct tick *tick,
                              const struct thread_facts *facts)
{
    struct decision decision = {.next = *state};
    struct thread_state *now = &decision.next;
    now->times = facts->times;
    if (facts->has_stat == YES)
        now->stat = facts->stat;
    if (now->stat.state != 'R' || now->stat.system_ns > state->stat.system_ns)
        now->kernel_run_ns = facts->times.run_ns;
    if (tracee_phase_is_followed(facts->phase))
        now->sampled_ns = tick->woke_ns;
    if (state->position == POSITION_BLOCKED) {
        now->blocked_ns = tick->woke_ns;
        if (facts->had_userfault)
            now->userfault_ns = tick->woke_ns;
    }
    if (facts->has_perf_sample) {
        now->position = POSITION_UNKNOWN;
        now->is_reported_waiting = now->stop.restarts = false;
        now->sampled_ns = tick->woke_ns;
    }
    bool expects_perf = facts->perf > PERF_OPENING && facts->phase == TRACEE_FREE &&
                        (facts->prefers_perf || thread_avoids_stops(state, tick, facts));
    if (facts->has_perf_sample || !expects_perf)
        now->perf_run_ns = facts->times.run_ns;
    decision.action = decide(&(struct step){state, now, tick, facts, &decision});
    if (decision.action != ACTION_HAND_OVER) {
        now->decided_tick = tick->number;
        now->decided_ns = tick->woke_ns;
    }
    return decision;
}
