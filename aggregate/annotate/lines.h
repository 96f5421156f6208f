/* Time by source line. */
#pragma once

#include "aggregate/sums.h"

/* The part of one label's time that lies on one line. */
struct line_sum {
    const char *file; /* "" where the line is not known */
    uint32_t line, label;
    uint32_t module; /* one that has the line, or NO_ID */
    struct sum sum;
};

/* Every line that was hit, in no order. The caller frees the array. */
struct line_sum *sums_by_line(const struct selection *selection, uint32_t *count);

/* The callee with the most time at one line or instruction. */
struct main_callee {
    uint32_t label; /* NO_ID for none */
    bool inlined;
    struct weight weight;
};

/* By the counter that is the metric, if one is; and else by wall time. */
static inline bool callee_outweighs(const struct main_callee *one, const struct main_callee *other)
{
    return one->weight.count != other->weight.count ? one->weight.count > other->weight.count
                                                    : one->weight.wall_ns > other->weight.wall_ns;
}

/* A sampled location in one function, and the function that it was calling from there. */
struct site {
    uint32_t location;
    const struct place *place;
    uint32_t callee; /* a label, or NO_ID where the function is the leaf */
    bool inlined;    /* the callee is inlined */
    bool at_leaf;    /* nothing follows but calls that are inlined at the same location */
    struct weight weight;
};

/* The sites of one label. A recursive sample counts at the deepest one alone, so that they add up to the
 * label's inclusive time exactly. */
struct sites {
    struct site *sites;
    uint32_t count;
    bool recursive;
};

struct sites sites_of_label(const struct selection *selection, uint32_t label);
void sites_clear(struct sites *sites);
/* The callee with the most time among `count` sites, which it reorders. `real_only` leaves out inlined
 * ones. */
struct main_callee sites_main_callee(struct site *sites, size_t count, bool real_only);
