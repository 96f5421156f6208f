/* The threads that a verdict is about. Its text names only the first few of a large group. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Recordings store these numbers. */
enum involvement {
    NOT_INVOLVED,
    INVOLVED,          /* it is stuck behind another, busy, stopped, or waits for a lock */
    INVOLVED_AS_CAUSE, /* it crashed, is in a cycle, spins, stalls, or holds what others wait for */
};

/* Zeroed at first. A thread may be there more than once. */
struct suspects {
    struct suspect {
        pid_t tid;
        enum involvement involvement;
    } * threads;
    size_t count;
};

struct diagnosis;

void suspects_add(struct suspects *suspects, const struct diagnosis *diagnosis, bool proven_only);
void suspects_add_cause(struct suspects *suspects, pid_t tid);
void suspects_clear(struct suspects *suspects);
