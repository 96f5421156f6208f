/* A row's time in both runs, and how far sampling may have moved it. The kernel counts each thread's time of
 * each kind, and only the row's share of that is sampled. So a total is exact, and so is nearly a function
 * that holds nearly all of its threads' time. */
#pragma once

#include "aggregate/comparison.h"

/* The parts of wall time, and then the events of the selections' counter, which are shared out likewise. */
enum wall_part { PART_CPU, PART_QUEUED, PART_BLOCKED, PART_IDLE, PART_EVENTS, WALL_PART_COUNT };

/* Scales are for nanoseconds, and an event counts as a second. */
static inline double part_factor(enum wall_part part)
{
    return part == PART_EVENTS ? 1e9 : 1;
}

/* The factor from a side's nanoseconds, or events, to the comparison's unit. */
static inline double part_scale(const struct comparison *comparison, enum side side, enum wall_part part)
{
    return comparison->scales[side] * part_factor(part);
}

/* In the comparison's unit. */
struct part_estimate {
    double amount;
    double
        dispersion; /* the variance over the amount; for an amount of 0, what it would be for a small one */
};

struct row_estimate {
    struct part_estimate parts[SIDE_COUNT][WALL_PART_COUNT];
    /* The products of each run's deviations from its side's mean, summed over both sides. By pairs of parts,
     * so that the variance between runs is known for any sum of parts. */
    float scatter[WALL_PART_COUNT][WALL_PART_COUNT];
};

struct sum_estimate {
    struct row_estimate exclusive, inclusive;
};

struct row_grouping {
    /* Called for the levels of an entry's path, in order from the root. NO_ID for no row. */
    uint32_t (*row_at)(void *context, enum side side, const struct selection_entry *entry, uint32_t level);
    void *context;
    uint32_t row_count;
    bool has_whole_threads; /* an entry's row depends on its thread alone */
    /* By row, where the rows form a tree whose root has NO_ID; or NULL. `row_at` is then called once for an
     * entry, and gives the row in which it ends. Only inclusive sums are made. */
    const uint32_t *parents;
};

/* By row, and by pair. The caller frees the array. */
struct sum_estimate *estimate_rows(const struct comparison *comparison, const struct row_grouping *grouping);
struct sum_estimate *estimate_pairs(struct comparison *comparison);
struct row_estimate estimate_total(const struct comparison *comparison);
