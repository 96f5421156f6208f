/* How a thread is sampled once a stop has cut one of its calls, so that no other stop does: through a perf
 * event where that is allowed, and otherwise by following its calls, in spells where it makes too many. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

/* For the main loop: opens the perf event if one is wanted, and closes it once no stopper has the thread. */
void cut_thread_prepare(struct sampled_thread *thread, uint64_t period_ns);
void cut_thread_release(struct sampled_thread *thread);

/* At each look: decides for how many more calls the thread is followed. */
void cut_thread_review(struct follow *follow, const struct round *round);
/* Whether a stop had better wait the moment that it takes to open the thread's perf event. */
bool cut_thread_awaits_perf(const struct follow *follow, const struct round *round);
/* For one that is free: whether following should begin again at a safe moment. */
bool cut_thread_wants_spell(const struct follow *follow, const struct round *round);
/* Whether it has not blocked for so long that a stop is all but sure to meet no transfer. */
bool cut_thread_has_stopped_blocking(const struct follow *follow, const struct round *round);
/* For one that is free, whatever it does now. NULL if it has not just run, or has no event. */
struct raw_sample *cut_thread_take_perf_sample(struct follow *follow, const struct round *round);
/* For one that is free and runnable, and gave no such sample: one without a stack, or NULL if none is due. */
struct raw_sample *cut_thread_stand_in(struct follow *follow, const struct round *round, bool has_run);
