/* Looks for a proved hang when a thread has come to rest in a new wait, and now and then otherwise. Times
 * count from the start of the run. */
#pragma once

#include "sampler/sampler_client.h"

/* Zeroed at first. */
struct hang_trigger {
    struct resting_thread *threads; /* by the session's id */
    size_t thread_count;
    bool has_lost_thread; /* since the last search: it may have held a lock */
    bool has_lost_waiter; /* likewise, one of a hang, which may be over then */
    uint64_t searched_ns, cost_ns;
    char *known;           /* the verdict on the hangs that have been told of; or NULL */
    unsigned missed_count; /* searches in a row that have proved fewer */
};

void hang_trigger_clear(struct hang_trigger *trigger);
void hang_trigger_observe(struct hang_trigger *trigger, const struct session *session, uint32_t id);
void hang_trigger_end_thread(struct hang_trigger *trigger, uint32_t id);
/* The headline of the verdict where there is a new hang, which the caller frees; otherwise NULL. `is_urgent`
 * has it search whatever that costs. */
char *hang_trigger_check(struct hang_trigger *trigger, const struct session *session, bool is_urgent);
