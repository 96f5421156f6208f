/* Chooses how a thread is sampled: by stops, by a perf event, or by following it from call to call. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

/* Unless STOPS_SHOW_CALLS, every thread does that is seen to run. */
bool method_needs_perf_for_safety(const struct thread_sampler *sampler);
/* Asks for the perf event, and for the following, that what has been seen of the thread calls for. */
void method_review(struct thread_sampler *sampler, const struct tick *tick);

/* What its perf event sees. One that will be asked for before any stop of the running thread counts as
 * opening.
 */
enum perf_coverage method_perf_coverage(const struct thread_sampler *sampler);
/* Whether its perf event serves it at this tick, though a stop would do it no harm. */
bool method_prefers_perf(const struct thread_sampler *sampler, const struct tick *tick,
                         enum perf_coverage perf);
bool method_can_use_perf(const struct thread_sampler *sampler);
bool method_should_follow(const struct thread_sampler *sampler, const struct tick *tick,
                          enum perf_coverage perf);
/* Whether it would be stopped, should a perf sample show that it has frames which only a stop can read. */
bool method_would_stop(const struct thread_sampler *sampler, const struct tick *tick);
/* Whether it has shown few signs of calls yet, so that following can soon begin, should its perf samples lack
 * frames. */
bool method_would_soon_follow(const struct thread_sampler *sampler, const struct tick *tick);
void method_note_perf_sample(struct thread_sampler *sampler, const struct raw_sample *sample);

/* What a stop at this tick shows less exactly than a perf event would: an enum gap, or 0. */
unsigned method_gaps(const struct thread_sampler *sampler, const struct tick *tick);
