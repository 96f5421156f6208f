/* Whether to stop a thread from another CPU, where our worker on its own cannot always preempt it.
 *
 * Each way has a bias. A worker that wakes late meets the thread where the scheduler lets it, mostly where it
 * goes to sleep. One on another CPU is punctual, but meets it at the exit of its next system call, if that
 * comes within microseconds. Each way is kept until too many of a series of ticks show its bias. */
#pragma once

#include <stdbool.h>

/* A zeroed one stays on the thread's own CPU. */
struct cross_cpu_fallback {
    bool is_remote;
    int ticks, biased_ticks; /* of the present series */
    int local_series;        /* still to be sat out, since remote stops proved worse */
};

/* For each tick on the thread's own CPU at which it had moved. */
void cross_cpu_fallback_note_local(struct cross_cpu_fallback *fallback, bool was_late);
/* For each stop from another CPU that met it running. */
void cross_cpu_fallback_note_remote(struct cross_cpu_fallback *fallback, bool was_in_call);
