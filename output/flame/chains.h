/* The boxes of a flame graph, of one run or of two. Calls that follow one another without a branch are one
 * chain, so its size grows with the number of paths and not with their depth. */
#pragma once

#include "aggregate/comparison/change.h"
#include "aggregate/tree.h"

/* A path of either run, read in the graph's direction. */
struct flame_path {
    const struct flame_chains *owner;
    const struct path *path;
    enum side side;
    uint32_t id; /* in its selection */
};

/* The boxes of the levels from `first_level` up to `end_level`. The same paths pass through them all. */
struct chain {
    const struct flame_path *path; /* one of those */
    uint32_t parent, first_level, end_level;
};

/* Chain 0 is the root, and has no levels. The others follow in depth-first order, with siblings by name. */
struct flame_chains {
    struct chain *chains;
    uint32_t count;
    const struct selection *selections[SIDE_COUNT]; /* that before is NULL, unless there is a comparison */
    const struct comparison *comparison;
    enum tree_direction direction;
    struct flame_path *paths;
    uint32_t *last_chains[SIDE_COUNT]; /* by the id of a path: where it ends */
};

/* `comparison` is NULL, or one of functions whose later run is `selection`. Borrows both. */
struct flame_chains *flame_chains_create(const struct selection *selection,
                                         const struct comparison *comparison, enum tree_direction direction);
void flame_chains_destroy(struct flame_chains *chains);

DEFINE_GUARD(destroy_flame_chains, struct flame_chains, flame_chains_destroy)

/* A label; in a comparison, a pair. */
uint32_t flame_path_function(const struct flame_path *path, uint32_t level);
const char *flame_path_name(const struct flame_path *path, uint32_t level);

/* Each of these is by chain, and the caller frees the array. */

/* In a comparison, the sum of both runs in its unit. So code that is new, and code that is gone, both show.
 */
double *chain_amounts(const struct flame_chains *chains, enum metric metric);
/* `comparison` is that of the chains, or one that was made from it. */
struct sum_estimate *chain_estimates(const struct flame_chains *chains, const struct comparison *comparison);

struct chain_change {
    struct change change;
    int step; /* for change_colour(); 0 unless the change is real */
};

struct chain_change *chain_changes(const struct flame_chains *chains, const struct comparison *comparison,
                                   const struct sum_estimate *estimates, enum metric metric);
