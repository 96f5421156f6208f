/* The state machine's second half, for a thread that has stopped: what it was doing at its tick, and what its
 * release leaves behind. It is pure too. */
#pragma once

#include "sampler/ptrace/tick_state_machine.h"

struct stop_facts {
    uint64_t stopped_ns;
    struct sched_times times;
    bool times_are_coarse;
    bool has_preemptions; /* they are read only if state_needs_preemptions() */
    uint64_t preemptions;
    struct blocked_at place;
    int64_t result;     /* of the call at `place`, if there is one */
    bool is_group_stop; /* by a stop signal */
    bool may_be_in_fault;
    bool has_perf; /* its event is open, or about to be */
};

/* They cost a fifth of a pause, and tell something only of a thread that is in a call. */
bool state_needs_preemptions(const struct thread_state *state, const struct tick *tick,
                             const struct stop_facts *facts);
/* Gives the observation for its snapshot. */
struct observation state_note_stop(struct thread_state *state, const struct tick *tick,
                                   const struct stop_facts *facts);
/* After that: how long the thread had stood in its stop before we had a CPU to notice. The kernel books that
 * as neither running nor waiting for a CPU, so it would pass for a sleep. */
uint64_t state_unnoticed_stop_ns(const struct thread_state *state, const struct stop_facts *facts);
/* `is_free` is false for one that stays traced. */
void state_note_release(struct thread_state *state, uint64_t released_ns, bool is_free);

/* After the release: how long the thread waited for a CPU on its way into the stop, because of us. */
uint64_t state_preempted_ns(const struct thread_state *state, enum activity activity);
/* After the release: an observation for the ticks that passed while the stop was under way, if one is due. */
bool state_observe_delay(struct thread_state *state, const struct tick *tick,
                         struct observation *observation);
