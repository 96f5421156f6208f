/* Follows a dump's observations: when there are enough, and whether a running thread spins or works. */
#pragma once

#include "diagnose/spin_detector.h"

struct thread_progress {
    bool located, waited;
    struct observation located_at; /* the last that had an activity */
    struct spin_detector busy;
};

/* Zeroed at first. Times are monotonic. */
struct dump_progress {
    struct thread_progress *threads; /* by the session's id */
    size_t count;
    uint64_t start_ns, end_ns;
    uint64_t progress_ns; /* when a thread was last located for the first time */
};

/* Starts the clock, and forgets who has waited or run so far. */
void dump_progress_restart(struct dump_progress *progress);
void dump_progress_clear(struct dump_progress *progress);
/* Takes in a thread's latest observation. */
void dump_progress_observe(struct dump_progress *progress, const struct session *session, uint32_t thread);

/* Whether some thread has yet to be located, and the sampler is getting anywhere. */
bool dump_progress_lacks_threads(const struct dump_progress *progress, const struct session *session);
/* Whether a longer look would tell more. Never where nothing is running. */
bool dump_progress_wants_more_samples(const struct dump_progress *progress, const struct session *session);

/* Each takes NULL for `progress` or `thread`. */

/* What the thread's stack belongs to, or NULL. A busy thread's last observation often says only that it
 * moved. */
const struct observation *dump_progress_observation(const struct dump_progress *progress,
                                                    const struct session *session,
                                                    const struct session_thread *thread);
/* NULL unless the thread was sampled often enough, and never met waiting. */
const struct spin_detector *dump_progress_busy(const struct dump_progress *progress,
                                               const struct session *session,
                                               const struct session_thread *thread);
