/* Whether CPU time can be split into user and system time. Where the samples do not tell, the kernel splits
 * only a thread's total, and each stack's part is an estimate. The totals still limit how wrong that can be.
 */
#pragma once

#include "aggregate/profile.h"

/* CPU time with an estimated split: that of one thread, or the sum over several. */
struct estimated_time {
    uint64_t cpu_ns;
    uint64_t lesser_ns; /* each thread's user or system time, whichever is less */
    bool has_samples;   /* it is more than the time of threads that were never met */
};

/* Given the kernel's totals for the thread. All zero where nothing is left to estimate. */
struct estimated_time estimated_time_of(const struct profile *profile, uint32_t thread,
                                        const struct weight *total);

/* The most by which the system time of `part_ns`, a part of `whole`, can be wrong. */
uint64_t system_time_error_ns(const struct estimated_time *whole, uint64_t part_ns);

/* Whether the weight's user and system time are right to within 5% of its CPU time. */
bool system_time_is_known(const struct estimated_time *whole, const struct weight *weight);

/* Splits `part` of a process's time as the kernel split all of it, where that is better than what its threads
 * tell. `whole_ns` is all of its CPU time in the profile. */
void split_as_process(struct weight *part, const struct profile_process *process, uint64_t whole_ns);
