#include "sampler/ptrace/stop_outcome.h"

#include "base/memory.h"
#include "sampler/ptrace/timing.h"

static uint64_t run_since_request_ns(const struct thread_state *state)
{
    return state->times.run_ns - state->stop.times.run_ns;
}

static uint64_t queued_since_request_ns(const struct thread_state *state)
{
    return excess(state->times.queued_ns, state->stop.times.queued_ns);
}

static bool was_in_broken_wait(const struct stop_facts *facts)
{
    return facts->place.call.number != NO_SYSCALL && call_was_interrupted(facts->result);
}

bool state_needs_preemptions(const struct thread_state *state, const struct tick *tick,
                             const struct stop_facts *facts)
{
    return facts->place.call.number != NO_SYSCALL && !facts->times_are_coarse &&
           thread_state_is_local(state, tick) && !state->stop.ran_throughout && !state->stop.was_blocked;
}

static enum activity activity_at_tick(const struct thread_state *state, const struct stop_facts *facts)
{
    if (facts->is_group_stop)
        return ACTIVITY_STOPPED;
    if (state->stop.was_blocked)
        return was_in_broken_wait(facts) ? ACTIVITY_BLOCKED : ACTIVITY_QUEUED;
    /* A sleeper's timer is often served by the interrupt that wakes us, though it has not run yet. */
    if (call_timed_out(&state->place.call, facts->result))
        return ACTIVITY_QUEUED;
    /* We got its CPU without preempting it, so it had just been woken there. On an idle CPU that is common:
     * its waking and ours are served together. */
    if (facts->has_preemptions && facts->preemptions == state->preemptions)
        return ACTIVITY_QUEUED;
    if (state->stop.was_running)
        return ACTIVITY_RUNNING;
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
    stop->was_in_kernel = facts->place.call.number != NO_SYSCALL || facts->may_be_in_fault;
    state->times = facts->times;
    state->place = thread_state_recall_call(state, facts->place);

    struct observation observation = thread_state_observation(state, tick, activity_at_tick(state, facts));
    bool was_preempted = stop->ran_throughout || (!stop->was_in_kernel && thread_state_is_local(state, tick));
    state->preemptions = facts->has_preemptions ? facts->preemptions : state->preemptions + was_preempted;
    observation.tick = stop->is_superseded ? stop->last_tick : stop->tick;
    state->is_reported_waiting = activity_lasts(observation.activity);
    if (observation.activity == ACTIVITY_RUNNING && tick->cpu == NO_CPU) {
        state->is_misplaced |= stop->was_in_kernel;
        if (!facts->has_perf)
            cross_cpu_fallback_note_remote(&state->fallback, stop->was_in_kernel);
    }
    return observation;
}

uint64_t state_unnoticed_stop_ns(const struct thread_state *state, const struct stop_facts *facts)
{
    /* In the kernel, it may have slept on its way to the stop. */
    if (facts->times_are_coarse || state->stop.was_in_kernel || state->stop.was_blocked)
        return 0;
    return excess(facts->stopped_ns - state->stop.woke_ns,
                  run_since_request_ns(state) + queued_since_request_ns(state));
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
    if (ran && !stop->was_in_kernel)
        return false;
    *observation = thread_state_observation(state, tick, ran ? ACTIVITY_RUNNING : ACTIVITY_QUEUED);
    observation->tick = stop->tick + 1;
    observation->ticks = (uint32_t)(stop->last_tick - stop->tick);
    observation->skipped_ticks = 0;
    observation->same_stack = true;
    state->is_reported_waiting = false;
    return true;
}
