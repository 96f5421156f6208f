/* Two selections side by side: which rows of one match which rows of the other, and whether their time
 * changed. */
#pragma once

#include "aggregate/sums.h"

enum side { BEFORE, AFTER, SIDE_COUNT };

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
    double scales[SIDE_COUNT]; /* the factor from a side's nanoseconds to that unit */
    struct pair *pairs;
    uint32_t pair_count;
    uint32_t *pair_of[SIDE_COUNT]; /* for SUBJECT_FUNCTIONS: by label id of that side */
    struct intern_table texts;
};

/* Matches across a rebuild: a function whose signature changed, a line that moved with its function, a
 * program under a new name. Borrows the selections. */
struct comparison *comparison_create(const struct selection *before, const struct selection *after,
                                     enum subject subject);
void comparison_destroy(struct comparison *comparison);
/* A comparison with its unit and scales, but no pairs. It needs no comparison_destroy(). */
struct comparison comparison_of_totals(const struct selection *before, const struct selection *after);

/* In the comparison's unit. */
struct change {
    double before, after;
    double noise; /* sampling alone gives a larger difference at most about 3 times in 1,000 */
    bool real;    /* the difference is beyond the noise */
};

struct change comparison_change(const struct comparison *comparison, const struct weight *before,
                                const struct weight *after, enum metric metric);
