/* Whether a row's time changed, and whether that is the program's doing. */
#pragma once

#include "aggregate/comparison/estimates.h"

/* In the comparison's unit. */
struct change {
    double before, after;
    double own;         /* the difference, less what `due_to` could name */
    double chance;      /* of so large a difference, either way, between runs of one program */
    bool real;          /* it is beyond noise, and the program's own */
    const char *due_to; /* where it is beyond noise and yet not real: words for the cause. Or NULL */
};

struct change change_of(const struct comparison *comparison, const struct row_estimate *row,
                        enum metric metric);

/* Without the waits of idle threads and, for launched commands, those for a CPU. */
struct change own_change_of(const struct comparison *comparison, const struct row_estimate *row,
                            enum metric metric);

/* The totals of a comparison. All but the last two are in the chosen metric. */
struct total_changes {
    struct change all;
    struct change active; /* without the waits of idle threads */
    struct change cpu;
    struct change queued; /* waiting for a CPU. It is real only where it matters to the rest */
};

struct total_changes total_changes_of(const struct selection *before, const struct selection *after,
                                      enum metric metric);
