/* perf_event_open(2), and the counts that an event gives. */
#pragma once

#include "sampler/perf_events/event_spec.h"

#include <linux/perf_event.h>
#include <sys/types.h>

/* As read(2) gives it, and as a sample holds it. */
struct event_reading {
    uint64_t value, enabled_ns, running_ns, id;
};

/* Of a disabled event that only counts. Without `sees_kernel` it counts in user code alone. */
struct perf_event_attr perf_attributes(const struct event_spec *spec, bool sees_kernel);
/* Lets only threads inherit it, and no children. Linux 5.13 has added that. */
void perf_set_inherit_thread(struct perf_event_attr *attributes);
/* For one thread, on any CPU; 0 is the calling one. -1 with errno on failure. */
int perf_open(const struct perf_event_attr *attributes, pid_t tid);

bool perf_read(int fd, struct event_reading *reading);
/* Where events have taken turns on too few hardware counters, it is scaled up to the whole time. */
uint64_t perf_count_between(const struct event_reading *earlier, const struct event_reading *later);
