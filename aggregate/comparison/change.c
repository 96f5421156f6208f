#include "aggregate/comparison/change.h"

#include "aggregate/comparison/student.h"
#include "aggregate/selection/repetitions.h"
#include "base/clock.h"
#include "base/memory.h"

#include <math.h>

/* Sampling alone gives a larger difference about 3 times in 1,000. */
enum { NOISE_SIGMAS = 3 };
/* The kernel's counts lag by up to this, and the ends of a run are no sharper. */
#define RESOLUTION_NS (10 * NS_PER_MS)

/* Sets of parts. */
enum {
    CPU = 1 << PART_CPU,
    QUEUED = 1 << PART_QUEUED,
    BLOCKED = 1 << PART_BLOCKED,
    IDLE = 1 << PART_IDLE,
    EVENTS = 1 << PART_EVENTS
};

/* What one sample stands for on average, in nanoseconds or events. */
static double sample_size(const struct selection *selection, enum wall_part part)
{
    const struct run *run = &selection->profile->run;
    if (part != PART_EVENTS)
        return (double)run_period_ns(run);
    const struct run_counter *counter = &run->counters[selection->counter];
    return (double)MAX(counter->total, 1) / (double)MAX(counter->samples, 1);
}

/* The least difference that means anything, however exactly it is measured. Events that come at random vary
 * by the root of their number: 9 are not really more than 5. */
static double resolution(const struct comparison *comparison, const struct change *change, unsigned parts)
{
    if (parts != EVENTS)
        return RESOLUTION_NS * fmax(comparison->scales[BEFORE] * comparison->run_counts[BEFORE],
                                    comparison->scales[AFTER] * comparison->run_counts[AFTER]);
    double first = part_scale(comparison, BEFORE, PART_EVENTS),
           second = part_scale(comparison, AFTER, PART_EVENTS);
    double pooled = (change->before / first + change->after / second) / (1 / first + 1 / second);
    return NOISE_SIGMAS * sqrt(pooled * (first + second));
}

struct sampling_noise {
    double deviation;  /* the standard one, of the difference */
    double one_sample; /* a count is whole, and so may be off by this much more */
};

/* Tests against the hypothesis that nothing changed, so both variances are those of one pooled amount. With
 * pooling, a function that a short run happened to miss does not look new. */
static void add_sampling_noise(struct sampling_noise *noise, const struct comparison *comparison,
                               const struct row_estimate *row, enum wall_part part)
{
    double weights = 0, pooled = 0;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        double period = sample_size(comparison->selections[side], part) * part_scale(comparison, side, part);
        pooled += row->parts[side][part].amount / period;
        weights += 1 / period;
    }
    double first = row->parts[BEFORE][part].dispersion, second = row->parts[AFTER][part].dispersion;
    noise->deviation += sqrt(pooled / weights * (first + second));
    noise->one_sample += pooled > 0 ? fmax(first, second) : 0;
}

static double normal_tail(double sigmas)
{
    return erfc(sigmas / M_SQRT2);
}

/* The chance that sampling gives what the difference has beyond `variation`. */
static double chance_by_sampling(double difference, double variation, struct sampling_noise noise)
{
    double beyond = sqrt(fmax(difference * difference - variation * variation, 0)) - noise.one_sample;
    return beyond <= 0 ? 1 : noise.deviation > 0 ? normal_tail(beyond / noise.deviation) : 0;
}

/* The variance of a side's mean, over that of one run. Per second, longer runs weigh more. */
static double variance_share(const struct comparison *comparison, enum side side)
{
    const struct selection *selection = comparison->selections[side];
    if (!comparison->per_second)
        return 1.0 / comparison->run_counts[side];
    double sum = 0;
    for (uint32_t i = 0; i < comparison->run_counts[side]; i++) {
        struct repetition run = repetition_at(selection->profile, i);
        sum += pow((double)repetition_kept_ns(&run, &selection->filters) * comparison->scales[side], 2);
    }
    return sum;
}

/* Student's test. If nothing changed, both sides vary alike, so their variance is pooled. */
static double chance_between_runs(const struct comparison *comparison, const struct row_estimate *row,
                                  unsigned parts, double difference)
{
    double scatter = 0;
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++)
        for (enum wall_part other = 0; other < WALL_PART_COUNT; other++)
            scatter += parts & 1U << part && parts & 1U << other ? row->scatter[part][other] : 0;
    unsigned degrees = comparison_degrees_of_freedom(comparison);
    double variance =
        scatter / degrees * (variance_share(comparison, BEFORE) + variance_share(comparison, AFTER));
    return variance > 0 ? student_tail(difference / sqrt(variance), degrees) : 0;
}

/* The parts' noise adds up in full, since one sample gives both CPU time and time in the queue. */
static struct change change_in_parts(const struct comparison *comparison, const struct row_estimate *row,
                                     unsigned parts)
{
    struct change change = {0};
    struct sampling_noise noise = {0};
    for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
        if (!(parts & 1U << part))
            continue;
        change.before += row->parts[BEFORE][part].amount;
        change.after += row->parts[AFTER][part].amount;
        add_sampling_noise(&noise, comparison, row, part);
    }
    bool has_repetitions = comparison_degrees_of_freedom(comparison) > 0;
    double assumed = has_repetitions ? 0 : RUN_TO_RUN_VARIATION * fmin(change.before, change.after);
    change.own = change.after - change.before;
    change.chance =
        chance_by_sampling(change.own, fmax(assumed, resolution(comparison, &change, parts)), noise);
    /* A few runs can agree by luck, so a change must pass both tests. */
    if (has_repetitions && change.chance < 1)
        change.chance = fmax(change.chance, chance_between_runs(comparison, row, parts, change.own));
    change.real = change.chance < normal_tail(NOISE_SIGMAS);
    return change;
}

static unsigned parts_of(enum metric metric)
{
    if (metric == METRIC_COUNT)
        return EVENTS;
    if (metric == METRIC_CPU)
        return CPU;
    return QUEUED | BLOCKED | IDLE | (metric == METRIC_WALL ? CPU : 0);
}

/* Waiting for a CPU adds to wall time. Per second of run, it also takes the place of CPU time. */
static struct change change_without_idle(const struct comparison *comparison, const struct row_estimate *row,
                                         enum metric metric)
{
    unsigned parts = parts_of(metric) & ~(unsigned)IDLE;
    struct change change = change_in_parts(comparison, row, parts);
    if (metric == METRIC_COUNT || (metric == METRIC_CPU && !comparison->per_second))
        return change;
    struct change other = change_in_parts(comparison, row, parts ^ QUEUED);
    /* The smaller of the two, or none if they disagree. */
    double own = fmin(fmax(other.own, fmin(change.own, 0)), fmax(change.own, 0));
    if (change.real && !(other.real && own != 0) && fabs(own) < fabs(change.own) / 2) {
        change.real = false;
        change.due_to = "waiting for a CPU";
    }
    /* The machine's load adds to the variance between runs, and would hide a change in the rest. */
    if (comparison_degrees_of_freedom(comparison) > 0 && !comparison->per_second && other.real && own != 0) {
        change.real = true;
        change.chance = other.chance;
    }
    change.own = own;
    return change;
}

struct change change_of(const struct comparison *comparison, const struct row_estimate *row,
                        enum metric metric)
{
    struct change change = change_without_idle(comparison, row, metric);
    struct change all = change_in_parts(comparison, row, parts_of(metric));
    double active = change.after - change.before, idle = all.own - active;
    if (all.real && !change.real && fabs(idle) > fabs(active))
        change.due_to = "idle threads";
    change.before = all.before;
    change.after = all.after;
    return change;
}

struct change own_change_of(const struct comparison *comparison, const struct row_estimate *row,
                            enum metric metric)
{
    return comparison->per_second
               ? change_without_idle(comparison, row, metric)
               : change_in_parts(comparison, row, parts_of(metric) & ~(unsigned)(IDLE | QUEUED));
}

struct total_changes total_changes_of(const struct selection *before, const struct selection *after,
                                      enum metric metric)
{
    struct comparison *comparison = comparison_create(before, after, SUBJECT_THREADS);
    struct row_estimate total = estimate_total(comparison);
    struct total_changes changes = {
        .all = change_of(comparison, &total, metric),
        .active = change_without_idle(comparison, &total, metric),
        .cpu = change_of(comparison, &total, METRIC_CPU),
        .queued = change_in_parts(comparison, &total, QUEUED),
    };
    changes.queued.real &=
        fabs(changes.queued.own) > RUN_TO_RUN_VARIATION * fmin(changes.cpu.before, changes.cpu.after);
    comparison_destroy(comparison);
    return changes;
}
