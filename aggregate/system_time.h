/* Divides a thread's CPU time between its samples in the kernel, which are system time, and those in its own
 * code. The kernel's own figure for the whole thread is the check on that. */
#pragma once

#include "aggregate/profile.h"

/* One thread's, over the run. Zeroed at first. */
struct system_time_check {
    uint64_t running_ticks, kernel_ticks;
    uint64_t cpu_ns, system_ns; /* given out so far */
    uint64_t counted_ns;        /* the kernel's system time by then */
    /* The samples and the kernel have disagreed, as where interrupts take much of the CPU. Or too many were
     * missed. Later samples then bring the total to the kernel's, and a sample's part of it is a guess. */
    bool has_failed;
};

/* The running samples since the last division. */
struct running_samples {
    uint64_t ticks, kernel_ticks;
    uint64_t user_shares, kernel_shares;
    /* A stop from another CPU mostly takes effect as the thread next leaves the kernel. So too many of those
     * are in the kernel, and the code that follows is missed. */
    bool has_remote_in_kernel, has_local_in_user;
    bool has_stackless; /* for a time in which it could not be sampled, calls included */
    bool misses_kernel; /* some are from a perf event that sees only user code */
    bool is_unsampled;  /* there is only a placeholder without a stack */
};

/* What the kernel has counted since the run began. */
struct cpu_totals {
    uint64_t cpu_ns, system_ns;
    bool knows_system;
};

struct cpu_division {
    struct weight user, kernel;
    uint64_t missed_ns; /* of the user's CPU time: in code that the samples cannot have met */
};

/* Time that has no sample to take it is left for the next call. */
struct cpu_division divide_cpu_time(struct system_time_check *check, const struct running_samples *samples,
                                    struct cpu_totals totals);
