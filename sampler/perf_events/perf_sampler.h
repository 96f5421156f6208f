/* The sample source that needs no stop: snapshots of one running thread, which the kernel takes by itself. */
#pragma once

#include "base/snapshot.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* The kernel copies no more of a stack. */
enum { PERF_STACK_BYTES = 65528 };

enum perf_coverage {
    PERF_NONE,
    PERF_OPENING,   /* it has been requested */
    PERF_USER_CODE, /* all that an ordinary user may be allowed */
    PERF_ALL_CODE,
};

/* What a sample has met the thread in. */
enum cpu_mode { IN_USER_CODE, IN_CALL, IN_FAULT };

enum perf_purpose { PERF_UNWANTED, PERF_FOR_ACCURACY, PERF_FOR_SAFETY };

/* Zeroed at first. */
struct perf_sampler {
    _Atomic enum perf_coverage coverage;
    _Atomic enum perf_purpose purpose;
    struct perf_event *event;
};

/* For the thread's CPU worker. */
void perf_sampler_request(struct perf_sampler *sampler, enum perf_purpose purpose);
enum perf_coverage perf_sampler_coverage(const struct perf_sampler *sampler);
/* For one that is open: the snapshot that was taken within the last period, if any, which the caller clears.
 * So a call at a random moment is equally likely to find any. The first call starts the event. */
bool perf_sampler_take(struct perf_sampler *sampler, struct snapshot *snapshot, enum cpu_mode *mode);

/* For the main loop, since these can take milliseconds. The first does nothing without a request, and fails
 * where perf events are refused or too many are open. */
void perf_sampler_serve_request(struct perf_sampler *sampler, pid_t tid, uint64_t tick_period_ns);
void perf_sampler_close(struct perf_sampler *sampler);
