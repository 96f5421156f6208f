/* Follows a dump's observations: when there are enough, and whether a running thread spins or works. */
#pragma once

#include "diagnose/busy.h"

struct followed_thread {
    bool located, waited;
    struct observation located_at; /* the last that had an activity */
    struct busy_thread busy;
};

/* Zeroed at first. Times are monotonic. */
struct lookout {
    struct followed_thread *threads; /* by the session's id */
    size_t count;
    uint64_t start_ns, end_ns;
    uint64_t progress_ns; /* when a thread was last located for the first time */
};

/* Starts the clock, and forgets who has waited or run so far. */
void lookout_restart(struct lookout *lookout);
void lookout_clear(struct lookout *lookout);
/* Takes in a thread's latest observation. */
void lookout_observe(struct lookout *lookout, const struct session *session, uint32_t thread);

/* Whether some thread has yet to be located, and the sampler is getting anywhere. */
bool lookout_awaits_first_look(const struct lookout *lookout, const struct session *session);
/* Whether a longer look would tell more. Never where nothing is running. */
bool lookout_wants_second_look(const struct lookout *lookout, const struct session *session);

/* Each takes NULL for `lookout` or `thread`. */

/* What the thread's stack belongs to, or NULL. A busy thread's last observation often says only that it
 * moved. */
const struct observation *lookout_located(const struct lookout *lookout, const struct session *session,
                                          const struct session_thread *thread);
/* NULL unless the thread was sampled often enough, and never met waiting. */
const struct busy_thread *lookout_busy(const struct lookout *lookout, const struct session *session,
                                       const struct session_thread *thread);
