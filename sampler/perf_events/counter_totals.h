/* Counts each counter's events in all threads and children, from their birth. A thread gets its sampling
 * events only once we have found it, and only while it is active, so these tell what those have missed. */
#pragma once

#include "sampler/protocol.h"

/* Zeroed at first. */
struct counter_totals {
    const struct sampler_config *config;
    int *fds; /* for each thread, one for each counter */
    size_t fd_count;
    bool lacks_descriptors; /* so there are none */
};

/* Before the fork of a command, which is then counted from its exec. */
void counter_totals_open_for_command(struct counter_totals *totals);
/* For the threads that the process has now, and those that they start. Counts nothing before the start. */
void counter_totals_open_for_process(struct counter_totals *totals, pid_t pid);
void counter_totals_start(const struct counter_totals *totals);
void counter_totals_read(const struct counter_totals *totals, uint64_t counts[MAX_COUNTERS]);
