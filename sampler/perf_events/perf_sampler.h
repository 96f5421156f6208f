/* Snapshots of one running thread that the kernel takes by itself, with no stop. */
#pragma once

#include "base/snapshot.h"

#include <stdbool.h>
#include <sys/types.h>

/* The kernel copies no more of a stack. */
enum { PERF_STACK_BYTES = 65528 };

/* Samples every `period_ns` of the thread's CPU time, from the first perf_event_take() on. NULL where perf
 * events are refused, or too many are open. Opening and closing can take milliseconds. */
struct perf_event *perf_event_create(pid_t tid, uint64_t period_ns);
void perf_event_destroy(struct perf_event *event);

/* An ordinary user may be allowed samples of the thread's own code only. */
bool perf_event_sees_kernel(const struct perf_event *event);

struct perf_sample {
    struct snapshot snapshot; /* the caller clears it */
    bool in_call;
};

/* The sample that was taken within the last period, if any. Every sample is so equally likely to be found by
 * a call at a random moment. */
bool perf_event_take(struct perf_event *event, struct perf_sample *sample);
