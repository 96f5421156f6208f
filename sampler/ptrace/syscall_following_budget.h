/* For how many calls a thread is followed once a stop has cut one of them. Following slows it, so one that
 * makes many calls is followed for a while only, and again when it has earned that. */
#pragma once

#include "attach/tracee.h"

struct following_budget {
    uint64_t reviewed_ns, followed_ns;
    uint64_t call_stops, worker_queued_ns; /* as of the last review */
    uint64_t shared_stops;                 /* its `call_stops` when it last paid for the others' */
};

/* At each tick, for every thread: sets the tracee's `calls_left`. `preempts` says that the calling worker has
 * a real-time priority. */
void following_budget_review(struct following_budget *budget, struct tracee *tracee, uint64_t now_ns,
                             bool preempts);
/* Where every thread may be followed, those of one worker share its time: each one that has made calls since
 * the last round also pays for the others'. `all_stops` is the sum of the first function over them all. */
uint64_t following_budget_new_stops(const struct following_budget *budget, const struct tracee *tracee);
void following_budget_share(struct following_budget *budget, struct tracee *tracee, uint64_t all_stops,
                            uint64_t now_ns);
bool following_budget_is_earned(const struct following_budget *budget, uint64_t now_ns);
/* For a tracee that has just been interrupted. */
void following_budget_grant(struct following_budget *budget, struct tracee *tracee, uint64_t now_ns);
