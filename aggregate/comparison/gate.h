/* --fail-above: whether the total or a function has really grown by more than a share of the earlier total.
 */
#pragma once

#include "aggregate/comparison/change.h"

struct growth {
    char *function; /* NULL for the total */
    bool is_inclusive;
    struct change change;
    bool real; /* beyond noise, even among all that were tested */
};

struct gate {
    double share;
    double base;            /* the earlier total, in the comparison's unit */
    struct growth *growths; /* all above the limit: the real ones first, and callees before callers */
    size_t growth_count;
    bool failed;
    bool is_empty; /* a side has no samples, or neither has any of the metric */
    bool per_second;
    enum metric metric;
    uint32_t run_counts[SIDE_COUNT];
};

struct gate *gate_create(const struct selection *before, const struct selection *after, enum metric metric,
                         double share);
void gate_destroy(struct gate *gate);
