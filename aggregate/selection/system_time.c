#include "aggregate/selection/system_time.h"

#include "base/clock.h"
#include "base/memory.h"
#include "target/thread.h"

enum { TOLERANCE_PERCENT = 5 };

static bool is_tolerable(uint64_t error_ns, uint64_t cpu_ns)
{
    return error_ns <= cpu_ns / 100 * TOLERANCE_PERCENT;
}

struct estimated_time estimated_time_of(const struct profile *profile, uint32_t thread,
                                        const struct weight *total)
{
    const struct profile_thread *row = &profile->threads[thread];
    /* Of threads that were never met, or too brief for the kernel's count, not even the total is split: it is
     * like one half of any larger whole.
     */
    if (thread_was_never_met(row) ||
        (row->is_system_time_estimated && total->system_ns == 0 && total->cpu_ns < STAT_ROUNDING_NS))
        return (struct estimated_time){.cpu_ns = 2 * total->cpu_ns, .lesser_ns = total->cpu_ns};
    uint64_t lesser_ns = MIN(total->system_ns, excess(total->cpu_ns, total->system_ns));
    /* Measuring would not place less than one sample's worth either. */
    bool is_negligible = lesser_ns <= run_period_ns(&profile->run) && is_tolerable(lesser_ns, total->cpu_ns);
    if (!row->is_system_time_estimated || is_negligible)
        return (struct estimated_time){0};
    return (struct estimated_time){total->cpu_ns, lesser_ns, .has_samples = true};
}

/* The whole is exact, so the part is as wrong as the rest is. */
uint64_t system_time_error_ns(const struct estimated_time *whole, uint64_t part_ns)
{
    uint64_t smaller_ns = MIN(part_ns, excess(whole->cpu_ns, part_ns));
    return MIN(smaller_ns, whole->lesser_ns);
}

bool system_time_is_known(const struct estimated_time *whole, const struct weight *weight)
{
    return is_tolerable(system_time_error_ns(whole, weight->uncertain_ns), weight->cpu_ns);
}

void split_as_process(struct weight *part, const struct profile_process *process, uint64_t whole_ns)
{
    uint64_t counted_ns = process->user_ns + process->system_ns;
    /* Time that only one of the two holds may be of either kind. Rounding can also move some between them. */
    uint64_t error_ns = MAX(whole_ns, counted_ns) - MIN(whole_ns, counted_ns) +
                        excess(whole_ns, part->cpu_ns) + STAT_ROUNDING_NS / 2;
    if (is_tolerable(part->uncertain_ns, part->cpu_ns) || error_ns >= part->uncertain_ns)
        return;
    part->system_ns = fraction(part->cpu_ns, process->system_ns, counted_ns);
    part->uncertain_ns = error_ns;
}
