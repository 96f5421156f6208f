/* Two selections side by side: which rows of one match which rows of the other. comparison/change.h tells
 * whether their time changed. */
#pragma once

#include "aggregate/sums.h"

enum side { BEFORE, AFTER, SIDE_COUNT };

/* Two runs of one program commonly differ by this much, however exactly they are measured. It is assumed
 * where there are no more runs to tell. */
#define RUN_TO_RUN_VARIATION 0.05

enum subject { SUBJECT_FUNCTIONS, SUBJECT_MODULES, SUBJECT_LINES, SUBJECT_THREADS };

/* One function, module, line or thread name, as both runs have it. */
struct pair {
    const char *name;            /* as the later run spells it, where that has it */
    const char *detail;          /* a function's module, a line's function; or "" */
    struct sum sums[SIDE_COUNT]; /* zero on a side that lacks it */
};

struct comparison {
    const struct selection *selections[SIDE_COUNT];
    /* Two launched commands are compared in seconds; all else in seconds per second of run. */
    bool per_second;
    double scales[SIDE_COUNT]; /* the factor from a side's nanoseconds to that unit, as a mean of its runs */
    uint32_t run_counts[SIDE_COUNT];
    enum subject subject;
    struct pair *pairs;
    uint32_t pair_count;
    uint32_t *pair_of[SIDE_COUNT]; /* by that side's id of a label, module, line or thread; or NO_ID */
    struct intern_table line_ids[SIDE_COUNT];
    bool *is_idle[SIDE_COUNT]; /* by entry: a wait that only lasts as long as the run does */
    struct intern_table texts;
};

/* Of the variance between runs; 0 with one run a side. */
static inline unsigned comparison_degrees_of_freedom(const struct comparison *comparison)
{
    return comparison->run_counts[BEFORE] + comparison->run_counts[AFTER] - 2;
}

/* Matches across a rebuild: a function whose signature changed, a line that moved with its function, a
 * program under a new name. Borrows the selections. */
struct comparison *comparison_create(const struct selection *before, const struct selection *after,
                                     enum subject subject);
void comparison_destroy(struct comparison *comparison);
/* A comparison with its unit and scales, but no pairs. It needs no comparison_destroy(). */
struct comparison comparison_of_totals(const struct selection *before, const struct selection *after);

/* The same comparison by a counter that both runs have throughout. It borrows all else from the first. */
struct counter_comparison {
    struct comparison comparison;
    struct selection *selections[SIDE_COUNT];
};

/* False where a run lacks the counter. Clear the result also then. */
bool comparison_by_counter(struct counter_comparison *result, const struct comparison *comparison,
                           const char *name);
void counter_comparison_clear(struct counter_comparison *comparison);

/* The pair that one level of an entry's path counts for, or NO_ID. */
uint32_t comparison_pair_at(const struct comparison *comparison, enum side side,
                            const struct selection_entry *entry, uint32_t level);
