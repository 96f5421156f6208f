/* When the ticks fall. Each lies at a random point of its period, so that no target can keep time with us,
 * and every sampling thread works out the same point. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

struct tick_schedule {
    uint64_t start_ns; /* on the monotonic clock, as are the times below */
    uint64_t period_ns;
    uint64_t end_ns; /* or UINT64_MAX */
    bool prompt_first_tick;
};

static inline uint64_t schedule_period_at(const struct tick_schedule *schedule, uint64_t time_ns)
{
    return excess(time_ns, schedule->start_ns) / schedule->period_ns;
}

static inline uint64_t schedule_tick_time(const struct tick_schedule *schedule, uint64_t tick)
{
    uint64_t random = schedule->start_ns + tick;
    for (int round = 0; round < 3; round++)
        random = (random ^ random >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t jitter_ns = tick == 0 && schedule->prompt_first_tick ? 0 : (random >> 16) % schedule->period_ns;
    return schedule->start_ns + tick * schedule->period_ns + jitter_ns;
}

/* The first tick that lies after `time_ns`. */
static inline uint64_t schedule_tick_after(const struct tick_schedule *schedule, uint64_t time_ns)
{
    uint64_t tick = schedule_period_at(schedule, time_ns);
    return tick + (schedule_tick_time(schedule, tick) <= time_ns);
}
