#include "aggregate/selection/repetitions.h"

#include "base/clock.h"
#include "base/memory.h"

uint32_t repetition_count(const struct profile *profile)
{
    return MAX(profile->repetition_count, 1);
}

struct repetition repetition_at(const struct profile *profile, uint32_t index)
{
    return profile->repetition_count
               ? profile->repetitions[index]
               : (struct repetition){0, profile->run.duration_ns, profile->thread_count};
}

struct repetition repetition_of_thread(const struct profile *profile, uint32_t thread)
{
    size_t index = COUNT_LEADING(i, profile->repetition_count, profile->repetitions[i].thread_end <= thread);
    return repetition_at(profile, (uint32_t)index);
}

struct time_span repetition_span(const struct repetition *run, const struct filters *filters)
{
    return (struct time_span){filters->from_ns ? run->offset_ns + filters->from_ns : 0,
                              filters->to_ns ? run->offset_ns + filters->to_ns : UINT64_MAX};
}

uint64_t repetition_kept_ns(const struct repetition *run, const struct filters *filters)
{
    return excess(MIN(filters->to_ns ?: UINT64_MAX, run->duration_ns), filters->from_ns);
}
