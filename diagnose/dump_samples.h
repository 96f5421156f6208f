/* Decides when a dump has sampled enough, and keeps what its samples say of each thread. */
#pragma once

#include "diagnose/spin_detector.h"

struct thread_samples {
    bool is_observed, waited;
    struct observation observation; /* the last that had an activity */
    struct spin_detector busy;
};

/* Zeroed at first. Times are monotonic. */
struct dump_samples {
    struct thread_samples *threads; /* by the session's id */
    size_t count;
    uint64_t start_ns, end_ns;
    uint64_t last_new_thread_ns; /* when some thread last had its first observation */
};

/* Starts the clock, and forgets who has waited or run so far. */
void dump_samples_restart(struct dump_samples *sampling);
void dump_samples_clear(struct dump_samples *sampling);
/* Takes in a thread's latest observation. */
void dump_samples_observe(struct dump_samples *sampling, const struct session *session, uint32_t thread);

/* Whether some thread has no observation yet. False too once none has come for a while. */
bool dump_samples_lacks_threads(const struct dump_samples *sampling, const struct session *session);
/* Whether a running thread has too few samples to tell if it spins. */
bool dump_samples_wants_more_samples(const struct dump_samples *sampling, const struct session *session);

/* Each takes NULL for `sampling` or `thread`. */

/* The observation that goes with the thread's stack, or NULL. The session's last one may be later, and say
 * only that the thread has moved. */
const struct observation *dump_samples_observation(const struct dump_samples *sampling,
                                                   const struct session *session,
                                                   const struct session_thread *thread);
/* NULL unless the thread was sampled often enough, and never seen waiting. */
const struct spin_detector *dump_samples_busy(const struct dump_samples *sampling,
                                              const struct session *session,
                                              const struct session_thread *thread);
