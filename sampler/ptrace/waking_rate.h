/* Notices a thread that wakes very often and runs only briefly. A stop seldom meets a thread in the
 * microseconds after it was woken, which are much of such a thread's time. */
#pragma once

#include "sampler/ptrace/tick_state_machine.h"

/* Zeroed at first. */
struct waking_rate {
    uint64_t since_ns;
    struct sched_times times;
    uint64_t voluntary_switches; /* by then; 0 if they were not read */
    bool is_high;                /* it stays so */
};

/* For each tick, with the thread's latest times. */
void waking_rate_update(struct waking_rate *rate, pid_t pid, pid_t tid, const struct sched_times *times,
                        const struct tick *tick);
