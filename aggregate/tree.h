/* The call tree of a selection. It is as deep as the deepest stack, so walk it with tree_next(), not by
 * recursion. */
#pragma once

#include "aggregate/sums.h"

enum tree_direction {
    TREE_TOP_DOWN, /* a node's children are what it calls */
    TREE_BOTTOM_UP /* the top level is where samples fell, and a node's children are its callers */
};

struct tree_node {
    uint32_t label;                             /* NO_ID in the root */
    uint32_t parent, first_child, next_sibling; /* or NO_ID */
    uint32_t depth;                             /* 0 in the root */
    uint32_t exclusive_id;                      /* see tree_exclusive() */
    struct weight inclusive;                    /* of the paths that pass here */
};

/* Node 0 is the root, which holds the total. The array is in depth-first order, with siblings by name. */
struct tree {
    struct tree_node *nodes;
    struct weight *exclusives; /* apart, since most nodes have none and share the first */
    uint32_t count, exclusive_count;
};

/* Of the paths whose leaf this node is. */
static inline const struct weight *tree_exclusive(const struct tree *tree, uint32_t node)
{
    return &tree->exclusives[tree->nodes[node].exclusive_id];
}

struct tree *tree_create(const struct selection *selection, enum tree_direction direction);
void tree_destroy(struct tree *tree);

/* Links each node's children anew, with the most inclusive time first. Nodes keep their ids. */
void tree_sort_by_weight(struct tree *tree, enum metric metric);
/* The node after this one in depth-first order of the links, or NO_ID. Without `descend`, it passes over the
 * node's children. */
uint32_t tree_next(const struct tree *tree, uint32_t node, bool descend);

/* The same nodes in depth-first order, one at a time. A tree of deep and varied stacks has a node for nearly
 * every frame; a walk needs room only for the paths. */
struct walked_node {
    uint32_t label, depth;
    struct sum sum;
};

/* Siblings come by name, or else as tree_sort_by_weight() has them. Borrows the selection. */
struct tree_walk *tree_walk_create(const struct selection *selection, enum tree_direction direction,
                                   bool by_name, enum metric metric);
void tree_walk_destroy(struct tree_walk *walk);
/* Leaves out the root. False after the last, and then starts again. */
bool tree_walk_next(struct tree_walk *walk, struct walked_node *node);
