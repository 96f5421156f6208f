/* Samples one running thread with no stop. The kernel takes a snapshot each time that the thread has used a
 * period of CPU time, and at intervals of each counter. The main loop opens and closes the events, since that
 * can take milliseconds; the thread's CPU worker reads them. */
#pragma once

#include "sampler/perf_events/event_ring.h"
#include "sampler/sample_queue.h"
#include "sampler/tick_schedule.h"

enum perf_coverage {
    PERF_NONE,
    PERF_OPENING,   /* it has been requested */
    PERF_USER_CODE, /* all that an ordinary user may be allowed */
    PERF_ALL_CODE,
};

/* By urgency. */
enum perf_purpose {
    PERF_UNWANTED,
    PERF_FOR_ALL_CODE, /* it would do better than stops, but only if it sees the kernel too */
    PERF_FOR_ACCURACY,
    PERF_FOR_SAFETY,
};

/* What the perf samplers of a run share. Set the first two, and zero the rest. */
struct perf_context {
    const struct sampler_config *config;
    const struct tick_schedule *schedule;
    size_t allowance_bytes, ring_bytes, ring_count;
    _Atomic uint64_t lost_samples, throttlings;
    atomic_uint gaps; /* enum gap */
};

/* Set the first two and `missed_ns`, and zero the rest. */
struct perf_sampler {
    struct perf_context *context;
    struct sampled_thread *thread;
    _Atomic enum perf_coverage coverage;
    _Atomic enum perf_purpose purpose;
    /* The worker replaces `ring` by `next`, and leaves the old one in `retired`. */
    struct event_ring *_Atomic ring, *_Atomic next, *_Atomic retired;
    _Atomic uint64_t sample_count, longest_copy;
    atomic_bool cannot_grow;
    atomic_bool is_detached; /* the kernel has taken its events, and gives no new ones */
    uint64_t retry_ns;
    uint64_t missed_ns; /* CPU time from the thread's birth to its events; 0 once that has been reported */
};

/* For the thread's CPU worker. */
void perf_sampler_request(struct perf_sampler *sampler, enum perf_purpose purpose);
enum perf_coverage perf_sampler_coverage(const struct perf_sampler *sampler);
/* The samples that have arrived, linked by `next`, the oldest first. With `cannot_stop`, a truncated stack is
 * the best there is. */
struct raw_sample *perf_sampler_take(struct perf_sampler *sampler, bool cannot_stop);
/* For a time in which the thread was sampled in another way. */
void perf_sampler_discard(struct perf_sampler *sampler);
/* At the end of the thread or the run: disables the events, and adds what the counters have counted since
 * their last samples. */
struct raw_sample *perf_sampler_take_rest(struct perf_sampler *sampler);

/* For the main loop. Opens the events if they are requested or detached, and fits their copies to the
 * thread's stack. That fails where perf events are refused, or too many are open. Before the run's start,
 * they stay disabled.
 */
void perf_sampler_serve(struct perf_sampler *sampler);
void perf_sampler_start(struct perf_sampler *sampler);
void perf_sampler_close(struct perf_sampler *sampler);
