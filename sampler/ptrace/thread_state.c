#include "sampler/ptrace/thread_state.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/ptrace/contention.h"
#include "sampler/ptrace/following_budget.h"
#include "sampler/sample_walker.h"

/* A thread that has rested this long goes back to the census, which costs less and notices it a tick late. */
#define IDLE_AFTER_NS (5 * NS_PER_S)
#define IDLE_IN_FIRST_WAIT_NS (200 * NS_PER_MS)
/* A woken thread that has run for less is probably still inside its call. */
#define WAKING_NS (3 * NS_PER_US)
#define WAKING_IN_FRAGILE_CALL_NS (30 * NS_PER_US)
#define UNBOOKED_NS (30 * NS_PER_US)
#define RETRY_STOP_FOR_NS (100 * NS_PER_MS)
#define RESTARTING_NS (200 * NS_PER_US)

static void report_same_stack(struct follow *follow, const struct round *round, enum activity activity)
{
    struct raw_sample *sample = follow_dispatch(follow, round, activity);
    sample->observation.same_stack = true;
    if (follow->whereabouts == WHEREABOUTS_RESTING)
        sample->observation.times = follow->times;
    follow_report(follow, round, sample);
}

static void lose_sight(struct follow *follow, const struct round *round)
{
    follow->whereabouts = WHEREABOUTS_UNKNOWN;
    if (follow->standing)
        report_same_stack(follow, round, ACTIVITY_UNKNOWN);
}

static bool request_stop(struct follow *follow, struct round *round, const struct sched_times *before)
{
    if (follow->is_foreign || !tracer_interrupt(round->tracer, &follow->tracee))
        return false;
    follow->request = (struct stop_request){
        .tick = round->tick,
        .last_tick = round->tick,
        .woke_ns = round->woke_ns,
        .times = follow->times,
        .blocked = follow->stat.state != 'R',
        .rested_ns = follow->whereabouts == WHEREABOUTS_RESTING ? round->woke_ns - follow->moved_ns : 0,
        .rested_at_run_ns = before->run_ns,
    };
    follow->may_have_slept = false;
    round->changes++;
    return true;
}

static bool has_only_resumed(const struct follow *follow, const struct sched_times *before,
                             uint64_t within_ns)
{
    return follow->times.timeslices <= before->timeslices + 1 &&
           follow->times.run_ns - before->run_ns < within_ns;
}

/* Whether it may still be in a call in which it has slept. A stop would then start the timeout again, even
 * one that has just expired. */
static bool may_be_waking(const struct follow *follow, const struct round *round)
{
    uint64_t ran_ns = follow->times.run_ns - follow->asleep_times.run_ns;
    bool fragile =
        follow->whereabouts != WHEREABOUTS_RESTING || call_is_fragile_on_waking(&follow->place.call);
    if (!follow->may_have_slept || follow->files.coarse)
        return false;
    /* Only a thread that we have just pushed off its CPU shows an exact run time. Where a whole timeout is at
     * stake, one that lags must do. */
    bool risks_timeout =
        fragile && follow->whereabouts == WHEREABOUTS_RESTING && call_has_timeout(&follow->place.call);
    if (!follow_is_local(follow, round) && !risks_timeout)
        return ran_ns == 0 && follow->times.timeslices == follow->asleep_times.timeslices;
    return ran_ns < (fragile ? WAKING_IN_FRAGILE_CALL_NS : WAKING_NS);
}

static bool begin_spell(struct follow *follow, struct round *round, const struct sched_times *before)
{
    if (!request_stop(follow, round, before))
        return false;
    follow->tracee.calls_left = FIRST_FOLLOWED_CALLS;
    follow->followed_ns = round->woke_ns;
    lose_sight(follow, round);
    return true;
}

static bool report_perf_sample(struct follow *follow, const struct round *round)
{
    struct raw_sample *sample = cut_thread_take_perf_sample(follow, round);
    if (sample)
        follow_report(follow, round, sample);
    return sample;
}

static void look_without_stop(struct follow *follow, struct round *round, const struct sched_times *before)
{
    if (cut_thread_wants_spell(follow, round) && cut_thread_has_stopped_blocking(follow, round) &&
        begin_spell(follow, round, before))
        return;
    struct raw_sample *sample = cut_thread_stand_in(follow, round, follow->times.run_ns != before->run_ns);
    if (sample)
        follow_report(follow, round, sample);
    lose_sight(follow, round);
}

static enum look_outcome look_at_runnable(struct follow *follow, struct round *round,
                                          const struct sched_times *before)
{
    if (follow->tracee.history.caution) {
        look_without_stop(follow, round, before);
        return LOOK_DONE;
    }
    if (!round->takes_any_thread && follow_cpu(follow) != round->cpu) {
        /* The next stopper must see the same change. */
        follow->times = *before;
        return LOOK_ELSEWHERE;
    }
    bool waking = may_be_waking(follow, round);
    if (waking && follow->whereabouts == WHEREABOUTS_RESTING) {
        follow->times = *before;
        report_same_stack(follow, round, ACTIVITY_QUEUED);
        return LOOK_DONE;
    }
    if (!waking && !cut_thread_awaits_perf(follow, round) && contention_allows_stop(follow, round))
        request_stop(follow, round, before);
    lose_sight(follow, round);
    return LOOK_DONE;
}

static void report_resting(struct follow *follow, struct round *round, struct raw_sample *sample)
{
    sample->observation.times = follow->times;
    follow->whereabouts = WHEREABOUTS_RESTING;
    follow->request.overtaken = true;
    follow->restarting = false;
    round->changes++;
    follow_report(follow, round, sample);
}

static void report_without_stack(struct follow *follow, struct round *round, bool truncated)
{
    follow->place = (struct blocked_at){.call.number = truncated ? UNKNOWN_SYSCALL : NO_SYSCALL};
    struct raw_sample *sample = follow_dispatch(follow, round, activity_of(follow->stat.state));
    sample->observation.truncated = truncated;
    if (follow->stat.state != 'R') {
        report_resting(follow, round, sample);
    } else {
        follow->whereabouts = WHEREABOUTS_UNKNOWN;
        follow_report(follow, round, sample);
    }
}

static bool has_not_moved(struct follow *follow)
{
    struct sched_times now;
    return thread_files_times(&follow->files, &now) && sched_times_equal(&now, &follow->times);
}

static struct raw_sample *copy_in_call(struct follow *follow, const struct round *round,
                                       struct blocked_at *place, struct registers registers)
{
    follow_recall_call(follow, place);
    struct raw_sample *sample = follow_dispatch(follow, round, activity_of(follow->stat.state));
    sample->observation.call = place->call;
    sample->snapshot.registers = registers;
    sample_walker_copy_stack(sample);
    return sample;
}

static void read_resting(struct follow *follow, struct round *round, struct blocked_at place,
                         bool cannot_stop)
{
    struct raw_sample *sample = copy_in_call(follow, round, &place, arch_blocked_registers(&place));
    sample->cannot_stop = cannot_stop;
    if (has_not_moved(follow)) {
        follow->place = place;
        report_resting(follow, round, sample);
    } else {
        raw_sample_destroy(sample);
        lose_sight(follow, round);
    }
}

/* `place` is NULL where `syscall` cannot be read. */
static bool survives_stop(struct follow *follow, const struct blocked_at *place)
{
    const struct thread_files *files = &follow->files;
    if (follow->stat.state == 'D' || follow->tracee.phase != TRACEE_FREE)
        return false;
    if (follow->stat.state == 'T')
        return true;
    /* Nothing at all can be learnt there without a stop, and all that a repair needs can. */
    if (files->syscall_file == SYSCALL_FILE_MISSING)
        return !follow->tracee.history.caution;
    bool survives = place ? call_survives_stop(files->pid, files->tid, &place->call)
                          : wait_channel_survives_stop(files->pid, files->tid);
    /* Finding that out has taken long enough for it to reach another call. */
    return survives && has_not_moved(follow);
}

static bool has_just_blocked(const struct follow *follow, const struct round *round)
{
    return round->woke_ns < follow->asleep_ns + RETRY_STOP_FOR_NS;
}

/* Where a blocked thread's stack can be had only by a stop, it gets one per wait. */
static bool stop_once(struct follow *follow, struct round *round, const struct sched_times *before,
                      const struct blocked_at *place)
{
    bool same_place = !place || follow_is_at(follow, place);
    if (follow->whereabouts == WHEREABOUTS_RELEASED && follow->restarting && same_place &&
        has_only_resumed(follow, before, follow->files.coarse ? UINT64_MAX : RESTARTING_NS)) {
        follow->whereabouts = WHEREABOUTS_RESTING;
        follow->restarting = false;
        report_same_stack(follow, round, activity_of(follow->stat.state));
        return true;
    }
    /* Our alarm can break off a seizure, which the next look then tries again. */
    if (!survives_stop(follow, place) ||
        (!request_stop(follow, round, before) && !has_just_blocked(follow, round)))
        return false;
    lose_sight(follow, round);
    return true;
}

static void look_at_hidden_wait(struct follow *follow, struct round *round, const struct sched_times *before)
{
    bool denied = follow->files.syscall_file == SYSCALL_FILE_DENIED;
    /* Asked first: once it is shown, it stays so. */
    bool may_yet_show = denied && has_just_blocked(follow, round) &&
                        !wait_channel_is_shown(follow->files.pid, follow->files.tid);
    if (stop_once(follow, round, before, NULL))
        return;
    /* Where all other waits have stacks, a brief one is better left to the samples around it. */
    if (denied ? !may_yet_show && has_not_moved(follow) : sched_times_equal(before, &follow->times)) {
        *round->gaps |= denied ? GAP_SYSCALL_FILE : 0;
        report_without_stack(follow, round, true);
    } else {
        lose_sight(follow, round);
    }
}

static void look_at_blocked(struct follow *follow, struct round *round, const struct sched_times *before)
{
    struct blocked_at place;
    atomic_int *blocked_stops = &follow->thread->hints.blocked_stops;
    follow->may_have_slept = true;
    if (!sched_times_equal(&follow->asleep_times, &follow->times))
        follow->asleep_ns = round->woke_ns;
    follow->asleep_times = follow->times;
    bool is_located = thread_files_blocked(&follow->files, &place);
    if (!is_located && follow->files.syscall_file == SYSCALL_FILE_READABLE) {
        lose_sight(follow, round);
        return;
    }
    if (cut_thread_wants_spell(follow, round) && survives_stop(follow, is_located ? &place : NULL) &&
        begin_spell(follow, round, before))
        return;
    if (!is_located) {
        look_at_hidden_wait(follow, round, before);
        return;
    }
    stop_history_note_wait(&follow->tracee.history, &place.call, follow->stat.state);
    bool wants_stop = *blocked_stops > 0;
    if (wants_stop && stop_once(follow, round, before, &place))
        return;
    *blocked_stops -= wants_stop;
    read_resting(follow, round, place, wants_stop || follow->stat.state == 'D');
}

/* It cannot leave the call without us, so its stack is the one that it entered with. */
static void look_in_followed_call(struct follow *follow, struct round *round)
{
    struct registers registers = arch_registers(&follow->tracee.state);
    struct blocked_at place = {arch_returning_from(&follow->tracee.state), registers.sp, registers.pc};
    struct raw_sample *sample = copy_in_call(follow, round, &place, registers);
    sample->cannot_stop = true;
    follow->place = place;
    if (follow->stat.state != 'R') {
        report_resting(follow, round, sample);
        return;
    }
    /* Following makes calls look longer than they are, as stops from another CPU do. */
    sample->observation.remote = true;
    follow->whereabouts = WHEREABOUTS_UNKNOWN;
    follow_report(follow, round, sample);
}

static void look_at_followed(struct follow *follow, struct round *round, const struct sched_times *before)
{
    if (!tracer_is_current(round->tracer, &follow->tracee) || follow->stat.state == 't') {
        lose_sight(follow, round);
    } else if (follow->tracee.phase == TRACEE_IN_CALL) {
        look_in_followed_call(follow, round);
    } else if (follow->stat.state == 'R') {
        request_stop(follow, round, before);
        lose_sight(follow, round);
    } else {
        look_at_blocked(follow, round, before);
    }
}

static enum look_outcome unreadable(const struct follow *follow)
{
    return follow->files.out_of_resources ? LOOK_DONE : LOOK_GONE;
}

static enum look_outcome look_at_unmoved(struct follow *follow, const struct round *round)
{
    uint64_t rested_ns = excess(round->woke_ns, follow->moved_ns);
    bool is_free = follow->tracee.phase == TRACEE_FREE;
    if (rested_ns > (follow->has_woken ? IDLE_AFTER_NS : IDLE_IN_FIRST_WAIT_NS) && follow->standing &&
        is_free && !round->freeze)
        return LOOK_IDLE;
    if (rested_ns > LIVELY_NS && follow->standing)
        return LOOK_DONE;
    if (!thread_files_stat(&follow->files, &follow->stat))
        return unreadable(follow);
    if (follow->stat.state == 'R')
        report_same_stack(follow, round, ACTIVITY_QUEUED);
    return LOOK_DONE;
}

/* The thread has not stopped yet, or is under repair: either way its stack does not change. */
static void look_at_traced(struct follow *follow, struct round *round, const struct sched_times *before)
{
    enum activity activity = activity_of(follow->stat.state);
    if (follow->tracee.phase != TRACEE_PENDING) {
        follow->whereabouts = WHEREABOUTS_UNKNOWN;
        report_same_stack(follow, round, activity == ACTIVITY_STOPPED ? ACTIVITY_QUEUED : activity);
    } else if (activity == ACTIVITY_DISK) {
        look_at_blocked(follow, round, before);
    } else {
        if (activity != ACTIVITY_STOPPED)
            tracee_interrupt_again(&follow->tracee);
        follow->request.last_tick = round->tick;
        lose_sight(follow, round);
    }
}

/* A thread whose one turn has lasted from our last stop to this moment has just been pushed off this CPU by
 * us. That saves reading `stat`, a tenth of the pause. */
static bool has_run_here_throughout(const struct follow *follow, const struct round *round,
                                    const struct sched_times *before)
{
    uint64_t booked_ns = follow->times.run_ns - before->run_ns + follow->times.queued_ns - before->queued_ns;
    return follow->whereabouts == WHEREABOUTS_RELEASED && follow_is_local(follow, round) && !round->freeze &&
           follow->stat.state == 'R' && follow->times.timeslices == before->timeslices + 1 &&
           follow->released_ns + booked_ns + UNBOOKED_NS > round->woke_ns;
}

static bool was_stopped_in_wait(const struct follow *follow)
{
    return follow->request.blocked && follow->restarting;
}

/* A blocked thread that we have stopped is runnable only because of that, until it is back in its wait. Its
 * last observation stands meanwhile. */
static bool is_returning_to_wait(struct follow *follow, const struct sched_times *before)
{
    if (follow->tracee.phase != TRACEE_FREE || !was_stopped_in_wait(follow) || follow->files.coarse)
        return false;
    follow->restarting = follow->times.run_ns - before->run_ns < RESTARTING_NS;
    if (!follow->restarting || !thread_files_stat(&follow->files, &follow->stat) || follow->stat.state != 'R')
        return false;
    follow->times.run_ns = before->run_ns;
    return true;
}

enum look_outcome look_at(struct follow *follow, struct round *round)
{
    struct sched_times before = follow->times;
    if (follow->tracee.phase == TRACEE_HELD)
        return LOOK_DONE;
    if (follow->thread->hints.retake && atomic_exchange(&follow->thread->hints.retake, false))
        follow->whereabouts = WHEREABOUTS_UNKNOWN;
    cut_thread_review(follow, round);
    if (follow->whereabouts == WHEREABOUTS_RESTING)
        follow->blocked_ns = round->woke_ns;
    if (!thread_files_times(&follow->files, &follow->times))
        return unreadable(follow);

    bool unchanged = sched_times_equal(&before, &follow->times);
    if (follow->whereabouts == WHEREABOUTS_RESTING && unchanged)
        return look_at_unmoved(follow, round);
    if (is_returning_to_wait(follow, &before))
        return LOOK_DONE;
    if (follow->whereabouts == WHEREABOUTS_RELEASED && before.timeslices == follow->times.timeslices &&
        !follow->files.coarse && !was_stopped_in_wait(follow)) {
        report_same_stack(follow, round, ACTIVITY_QUEUED);
        return LOOK_DONE;
    }
    if (follow->whereabouts == WHEREABOUTS_RELEASED &&
        follow->times.timeslices == before.timeslices + 1 + round->probed)
        follow->resuming_ns = MIN(follow->times.queued_ns - before.queued_ns, LONGEST_SWITCH_NS);
    if (follow->tracee.phase == TRACEE_PENDING && unchanged && follow->stat.state == 'R') {
        follow->request.last_tick = round->tick;
        return LOOK_DONE;
    }
    if (!has_run_here_throughout(follow, round, &before) && !thread_files_stat(&follow->files, &follow->stat))
        return unreadable(follow);

    contention_note(follow, &before);
    follow->has_woken |= follow->whereabouts == WHEREABOUTS_RESTING;
    enum look_outcome outcome = LOOK_DONE;
    if (follow->stat.state != 'R')
        follow->blocked_ns = round->woke_ns;
    if (tracee_is_followed(&follow->tracee))
        look_at_followed(follow, round, &before);
    else if (follow->tracee.phase != TRACEE_FREE)
        look_at_traced(follow, round, &before);
    else if (follow->tracee.history.caution && report_perf_sample(follow, round))
        follow->whereabouts = WHEREABOUTS_UNKNOWN;
    else if (thread_belongs_to_kernel(&follow->stat))
        report_without_stack(follow, round, false);
    else if (follow->stat.state == 'R')
        outcome = look_at_runnable(follow, round, &before);
    else
        look_at_blocked(follow, round, &before);
    if (outcome != LOOK_DONE)
        return outcome;
    follow->moved_ns = round->woke_ns;
    if (!round->preempts && !round->freeze && round->cpu != NO_CPU)
        detour_note_local_look(&follow->detour, round->late);
    return outcome;
}
