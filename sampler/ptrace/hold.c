#include "sampler/ptrace/hold.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/ptrace/following_budget.h"
#include "sampler/sample_walker.h"

#include <stdlib.h>

/* From the timer's interrupt to the stopper's first reading of the clock. */
#define PREEMPTION_NS (20 * NS_PER_US)
/* A thread that has run for less since it rested cannot have left its call and made the same one again. */
#define SAME_CALL_NS (30 * NS_PER_US)
#define LEAD_SLACK_NS INT64_C(2000)

/* Whether a thread that we met at a call's exit had just been woken on an idle CPU, as we had. Stops outside
 * calls show how long before our waking the wait begins for a thread that we really push aside. */
static bool was_woken_with_us(struct follow *follow, const struct syscall_entry *call, uint64_t stopped_ns)
{
    const struct stop_request *request = &follow->request;
    uint64_t ran_ns = follow->times.run_ns - request->times.run_ns;
    uint64_t queued_ns = follow->times.queued_ns - request->times.queued_ns;
    int64_t lead_ns = (int64_t)(queued_ns + ran_ns - (stopped_ns - request->woke_ns));
    if (ran_ns > PREEMPTION_NS || follow->files.coarse)
        return false;
    if (call->number == NO_SYSCALL && llabs(lead_ns) < (int64_t)PREEMPTION_NS)
        follow->usual_lead_ns += (lead_ns - follow->usual_lead_ns) / (follow->usual_lead_ns ? 8 : 1);
    bool unusual = lead_ns < follow->usual_lead_ns - LEAD_SLACK_NS ||
                   (follow->usual_lead_ns > 0 && lead_ns > 3 * follow->usual_lead_ns + LEAD_SLACK_NS);
    return unusual && call_rule(call->number)->listed;
}

/* What the thread was doing at the tick. */
static enum activity activity_at_request(struct follow *follow, const struct round *round,
                                         const struct syscall_entry *call, uint64_t stopped_ns)
{
    const struct stop_request *request = &follow->request;
    int64_t result = arch_result(&follow->tracee.state);
    if (follow->tracee.stop.kind == STOP_GROUP)
        return ACTIVITY_STOPPED;
    if (request->blocked)
        return call->number != NO_SYSCALL && call_was_interrupted(result) ? ACTIVITY_BLOCKED
                                                                          : ACTIVITY_QUEUED;
    /* A sleeper's timer is often served by the interrupt that wakes us, though it has not run yet. */
    if (call_timed_out(call, result))
        return ACTIVITY_QUEUED;
    if (follow_is_local(follow, round) && was_woken_with_us(follow, call, stopped_ns))
        return ACTIVITY_QUEUED;
    /* The kernel counters a wait for the CPU when it ends, so this one's length tells whether it began with
     * us.
     */
    uint64_t queued_ns = excess(follow->times.queued_ns, request->times.queued_ns);
    return queued_ns <= stopped_ns - request->woke_ns + PREEMPTION_NS ? ACTIVITY_RUNNING : ACTIVITY_QUEUED;
}

void hold_begin(struct follow *follow, const struct round *round)
{
    uint64_t stopped_ns = monotonic_ns();
    struct registers registers = arch_registers(&follow->tracee.state);
    struct blocked_at place = {arch_returning_from(&follow->tracee.state), registers.sp, registers.pc};
    struct stop_request *request = &follow->request;
    thread_files_times(&follow->files, &follow->times);

    follow_recall_call(follow, &place);
    if (!follow_is_at(follow, &place) || follow->times.run_ns - request->rested_at_run_ns > SAME_CALL_NS)
        request->rested_ns = 0;
    follow->place = place;
    follow->draft =
        follow_dispatch(follow, round, activity_at_request(follow, round, &place.call, stopped_ns));
    follow->draft->observation.tick = request->overtaken ? request->last_tick : request->tick;
    follow->draft->snapshot.registers = registers;
    if (follow->draft->observation.activity == ACTIVITY_RUNNING && round->cpu == NO_CPU)
        detour_note_remote_stop(&follow->detour, place.call.number != NO_SYSCALL);
    follow->draft->stopped = true;
    follow->draft->time_ns = stopped_ns;
}

void hold_capture(struct follow *follow, const struct round *round)
{
    if (arch_is_native(&follow->tracee.state)) {
        sample_walker_capture(round->walker, follow->draft, round->in_place);
    } else {
        follow->draft->observation.truncated = true;
        follow->is_foreign = true;
        follow->tracee.calls_left = 0;
    }
}

/* The ticks that passed while the stop was under way. */
static struct raw_sample *dispatch_for_delay(const struct follow *follow, const struct round *round)
{
    const struct stop_request *request = &follow->request;
    /* A thread that we have woken would have slept through them. */
    if (request->overtaken || request->last_tick == request->tick || (request->blocked && follow->restarting))
        return NULL;
    bool ran =
        follow->times.run_ns - request->times.run_ns > follow->times.queued_ns - request->times.queued_ns;
    /* Only in the kernel can a thread run on and keep its stack. */
    if (ran && follow->place.call.number == NO_SYSCALL)
        return NULL;
    struct raw_sample *sample = follow_dispatch(follow, round, ran ? ACTIVITY_RUNNING : ACTIVITY_QUEUED);
    sample->observation.tick = request->tick + 1;
    sample->observation.skipped_ticks = 0;
    sample->observation.ticks = (uint32_t)(request->last_tick - request->tick);
    sample->observation.same_stack = true;
    return sample;
}

static void release(struct follow *follow, const struct round *round)
{
    follow->restarting =
        follow->tracee.stop.kind == STOP_GROUP ||
        (follow->place.call.number != NO_SYSCALL && call_was_interrupted(arch_result(&follow->tracee.state)));
    tracer_release(round->tracer, &follow->tracee, follow->request.rested_ns);
    follow->whereabouts = follow->tracee.phase == TRACEE_FREE ? WHEREABOUTS_RELEASED : WHEREABOUTS_UNKNOWN;
    follow->sampled_ns = follow->released_ns;
    cut_thread_review(follow, round);
}

void hold_end(struct follow *follow, const struct round *round)
{
    struct raw_sample *sample = follow->draft;
    follow->draft = NULL;
    /* Afterwards, the thread may take the CPU from us. */
    follow->released_ns = monotonic_ns();
    release(follow, round);
    bool preempted =
        sample->observation.activity == ACTIVITY_RUNNING && follow->request.last_tick == follow->request.tick;
    sample->held_ns = follow->released_ns - sample->time_ns;
    sample->pause_ns = sample->held_ns;
    if (preempted)
        sample->pause_ns +=
            MIN(excess(follow->times.queued_ns, follow->request.times.queued_ns), LONGEST_SWITCH_NS);
    follow_report(follow, round, sample);
    if ((sample = dispatch_for_delay(follow, round)))
        follow_report(follow, round, sample);
}

void hold_sample(struct follow *follow, const struct round *round)
{
    hold_begin(follow, round);
    hold_capture(follow, round);
    hold_end(follow, round);
}
