/* Exclusive and inclusive time. A sample counts once in an inclusive sum, however often it recurses. */
#pragma once

#include "aggregate/selection.h"

struct sum {
    struct weight exclusive, inclusive;
};

/* Each of these returns an array that the caller frees. */

/* By path id. */
struct weight *sums_by_path(const struct selection *selection);
/* By label id. */
struct sum *sums_by_label(const struct selection *selection);
/* By module id of the profile, and then one more: the time whose leaf lies in no module. */
struct sum *sums_by_module(const struct selection *selection);
#define NO_MODULE_NAME "[no module]"
/* The index in that array that a step counts for, or NO_ID. */
uint32_t module_of_step(const struct profile *profile, const struct path *path, const struct path_step *step);

enum neighbour { NEIGHBOUR_CALLER, NEIGHBOUR_CALLEE };
/* By label id: the time of that label's calls to `label` (callers), or of `label`'s calls to it (callees).
 * The time is exclusive where the callee is the leaf. */
struct sum *sums_by_neighbour(const struct selection *selection, uint32_t label, enum neighbour neighbour);

/* The group that a step belongs to, as a dense id (intern() gives such), or NO_ID for none. */
typedef uint32_t step_grouper(void *context, const struct path_step *step);
/* By group; `count` becomes one more than the largest id. A path's time is exclusive to its leaf's group, and
 * inclusive to every group on it. */
struct sum *sums_by_group(const struct selection *selection, step_grouper *group_of, void *context,
                          uint32_t *count);

static inline void sum_add(struct sum *sum, const struct sum *more)
{
    weight_add(&sum->exclusive, &more->exclusive);
    weight_add(&sum->inclusive, &more->inclusive);
}
