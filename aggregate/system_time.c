#include "aggregate/system_time.h"

#include "base/clock.h"
#include "base/memory.h"
#include "target/thread.h"

#include <math.h>

/* The kernel tells user from system time by sampling too, at its own tick, which is no longer than this. */
#define KERNEL_TICK_NS (10 * NS_PER_MS)
/* The error that a figure may have. */
#define TOLERATED_SHARE 0.05

/* Chance goes this far in one of 16,000 comparisons. */
enum { DEVIATIONS = 4 };

/* Whether the samples' share of system time is further from the kernel's than chance explains. */
static bool disagrees(const struct system_time_check *check, double sampled, struct cpu_totals totals)
{
    if (!totals.knows_system || !totals.cpu_ns || !check->running_ticks)
        return false;
    double cpu_ns = (double)totals.cpu_ns, counted = (double)totals.system_ns / cpu_ns;
    double mean = (sampled + counted) / 2;
    double variance = mean * (1 - mean) * (1 / (double)check->running_ticks + KERNEL_TICK_NS / cpu_ns);
    double gap = fabs(sampled - counted) - TOLERATED_SHARE - STAT_ROUNDING_NS / cpu_ns;
    return gap > 0 && gap * gap > DEVIATIONS * DEVIATIONS * variance;
}

struct cpu_division divide_cpu_time(struct system_time_check *check, const struct running_samples *samples,
                                    struct cpu_totals totals)
{
    uint64_t cpu_ns = excess(totals.cpu_ns, check->cpu_ns);
    uint64_t system_ns = MIN(excess(totals.system_ns, check->counted_ns), cpu_ns);
    uint64_t by_count_ns =
        fraction(cpu_ns, samples->kernel_shares, samples->kernel_shares + samples->user_shares);
    check->running_ticks += samples->ticks;
    check->kernel_ticks += samples->kernel_ticks;

    struct cpu_division division = {.kernel.cpu_ns = by_count_ns};
    struct weight *user = &division.user, *kernel = &division.kernel;
    if (samples->has_remote_in_kernel && totals.knows_system) {
        /* Counts of samples that were taken in two ways cannot be compared. */
        bool has_all_calls = samples->has_local_in_user && !samples->has_stackless;
        kernel->cpu_ns = has_all_calls ? system_ns : MIN(by_count_ns, system_ns);
        if (!samples->has_local_in_user &&
            disagrees(check, (double)check->kernel_ticks / (double)check->running_ticks, totals))
            division.missed_ns = by_count_ns - kernel->cpu_ns;
    }
    user->cpu_ns = samples->user_shares || division.missed_ns ? cpu_ns - kernel->cpu_ns : 0;
    kernel->system_ns = kernel->cpu_ns;

    if (samples->is_unsampled)
        user->system_ns = system_ns;
    if (!user->cpu_ns && !kernel->cpu_ns && !samples->ticks)
        return division;

    check->cpu_ns += user->cpu_ns + kernel->cpu_ns;
    check->counted_ns = totals.system_ns;
    uint64_t sampled_ns = check->system_ns + user->system_ns + kernel->system_ns;
    check->has_failed |=
        division.missed_ns || (!check->running_ticks && !totals.knows_system) ||
        (check->cpu_ns && disagrees(check, (double)sampled_ns / (double)check->cpu_ns, totals));
    if (check->has_failed && totals.knows_system) {
        uint64_t owed_ns = excess(totals.system_ns, check->system_ns);
        kernel->system_ns = MIN(kernel->cpu_ns, owed_ns);
        user->system_ns = MIN(user->cpu_ns, owed_ns - kernel->system_ns);
    }
    check->system_ns += user->system_ns + kernel->system_ns;
    return division;
}
