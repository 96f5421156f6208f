#include "sampler/ptrace/stopped_state.h"

#include "base/memory.h"
#include "sampler/ptrace/timing.h"

#include <stdlib.h>

static uint64_t run_since_request_ns(const struct thread_state *state)
{
    return state->times.run_ns - state->stop.times.run_ns;
}

static uint64_t queued_since_request_ns(const struct thread_state *state)
{
    return excess(state->times.queued_ns, state->stop.times.queued_ns);
}

/* Whether a thread that we met at a call's exit had just been woken on an idle CPU, as we had. Stops outside
 * calls show how long before our waking the wait begins for a thread that we really preempt. */
static bool was_woken_with_us(struct thread_state *state, const struct stop_facts *facts)
{
    int64_t number = state->place.call.number, *usual_ns = &state->usual_lead_ns;
    int64_t slack_ns = SCHEDSTAT_READ_NS * 2 / 3;
    uint64_t ran_ns = run_since_request_ns(state);
    int64_t lead_ns =
        (int64_t)(queued_since_request_ns(state) + ran_ns - (facts->stopped_ns - state->stop.woke_ns));
    if (ran_ns > TIMER_LATENCY_NS || facts->times_are_coarse)
        return false;
    if (number == NO_SYSCALL && llabs(lead_ns) < (int64_t)TIMER_LATENCY_NS)
        *usual_ns += (lead_ns - *usual_ns) / (*usual_ns ? 8 : 1);
    bool is_unusual = lead_ns < *usual_ns - slack_ns || (*usual_ns > 0 && lead_ns > 3 * *usual_ns + slack_ns);
    return is_unusual && call_rule(number)->listed;
}

static bool was_in_broken_wait(const struct stop_facts *facts)
{
    return facts->place.call.number != NO_SYSCALL && call_was_interrupted(facts->result);
}

static enum activity activity_at_tick(struct thread_state *state, const struct tick *tick,
                                      const struct stop_facts *facts)
{
    if (facts->is_group_stop)
        return ACTIVITY_STOPPED;
    if (state->stop.was_blocked)
        return was_in_broken_wait(facts) ? ACTIVITY_BLOCKED : ACTIVITY_QUEUED;
    /* A sleeper's timer is often served by the interrupt that wakes us, though it has not run yet. */
    if (call_timed_out(&state->place.call, facts->result))
        return ACTIVITY_QUEUED;
    if (state->stop.was_running)
        return ACTIVITY_RUNNING;
    if (thread_state_is_local(state, tick) && was_woken_with_us(state, facts))
        return ACTIVITY_QUEUED;
    /* The kernel books a wait for a CPU when it ends, so its length tells whether it began with us. */
    uint64_t since_waking_ns = facts->stopped_ns - state->stop.woke_ns;
    return queued_since_request_ns(state) <= since_waking_ns + TIMER_LATENCY_NS ? ACTIVITY_RUNNING
                                                                                : ACTIVITY_QUEUED;
}

struct observation state_note_stop(struct thread_state *state, const struct tick *tick,
                                   const struct stop_facts *facts)
{
    struct stop_record *stop = &state->stop;
    /* Only one that has run for less cannot have left its call and made the same one again. */
    if (!thread_state_is_at(state, &facts->place) ||
        facts->times.run_ns - stop->waited_at_run_ns > CALL_RETURN_NS)
        stop->waited_ns = 0;
    stop->restarts = facts->is_group_stop || was_in_broken_wait(facts);
    state->times = facts->times;
    state->place = thread_state_recall_call(state, facts->place);

    struct observation observation =
        thread_state_observation(state, tick, activity_at_tick(state, tick, facts));
    observation.tick = stop->is_superseded ? stop->last_tick : stop->tick;
    state->is_reported_waiting = activity_lasts(observation.activity);
    if (observation.activity == ACTIVITY_RUNNING && tick->cpu == NO_CPU)
        remote_fallback_note_remote(&state->fallback, state->place.call.number != NO_SYSCALL);
    return observation;
}

void state_note_release(struct thread_state *state, uint64_t released_ns, bool is_free)
{
    state->position = is_free ? POSITION_RELEASED : POSITION_UNKNOWN;
    state->sampled_ns = state->stop.released_ns = released_ns;
}

uint64_t state_preempted_ns(const struct thread_state *state, enum activity activity)
{
    bool was_preempted = activity == ACTIVITY_RUNNING && state->stop.last_tick == state->stop.tick;
    return was_preempted ? MIN(queued_since_request_ns(state), CONTEXT_SWITCH_NS) : 0;
}

bool state_observe_delay(struct thread_state *state, const struct tick *tick, struct observation *observation)
{
    const struct stop_record *stop = &state->stop;
    /* A thread that we have woken would have slept through them. */
    if (stop->is_superseded || stop->last_tick == stop->tick || (stop->was_blocked && stop->restarts))
        return false;
    bool ran = run_since_request_ns(state) > queued_since_request_ns(state);
    /* Only in the kernel can a thread run on and keep its stack. */
    if (ran && state->place.call.number == NO_SYSCALL)
        return false;
    *observation = thread_state_observation(state, tick, ran ? ACTIVITY_RUNNING : ACTIVITY_QUEUED);
    observation->tick = stop->tick + 1;
    observation->ticks = (uint32_t)(stop->last_tick - stop->tick);
    observation->skipped_ticks = 0;
    observation->same_stack = true;
    state->is_reported_waiting = false;
    return true;
}
