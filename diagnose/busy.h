/* The second look: follows the threads that are running, to tell one that spins from one that works. */
#pragma once

#include "sampler/session.h"

enum { FEW_FUNCTIONS = 6 };

struct busy_thread {
    bool waited;
    unsigned samples;     /* taken while it ran */
    struct frame *frames; /* of the first of them, leaf first */
    size_t depth;
    /* Its loop is the innermost frame that every sample had: this many frames from the root, at addresses
     * within these bounds. */
    size_t loop_height;
    uint64_t loop_low, loop_high;
    struct frame leaves[FEW_FUNCTIONS]; /* an address in each stretch of code that it was met in */
    unsigned leaf_count;                /* FEW_FUNCTIONS + 1 where there were more */
};

/* Zeroed at first. */
struct busy_watch {
    struct busy_thread *threads; /* by the session's id */
    size_t count;
    uint64_t start_ns, end_ns; /* of the first and the last observation; monotonic */
};

/* Takes in a thread's latest observation. */
void busy_watch_observe(struct busy_watch *watch, const struct session *session, uint32_t thread);
/* Whether a longer look would tell more. Never where nothing is running. */
bool busy_watch_wants_more(const struct busy_watch *watch, const struct session *session);
void busy_watch_clear(struct busy_watch *watch);

/* NULL unless the thread, which may be NULL, was sampled often enough, and never met waiting. */
const struct busy_thread *busy_watch_find(const struct busy_watch *watch, const struct session *session,
                                          const struct seen_thread *thread);
/* The index in `frames` of the one short loop that the thread never left; or -1. */
ptrdiff_t busy_loop_frame(const struct busy_thread *busy);
