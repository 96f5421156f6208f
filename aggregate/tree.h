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
    struct sum sum; /* inclusive: the paths that pass here; exclusive: those whose leaf this is */
};

/* Node 0 is the root, which holds the total. The array is in depth-first order, with siblings by name. */
struct tree {
    struct tree_node *nodes;
    uint32_t count;
};

struct tree *tree_create(const struct selection *selection, enum tree_direction direction);
void tree_destroy(struct tree *tree);

/* Links each node's children anew, with the most inclusive time first. Nodes keep their ids. */
void tree_sort_by_weight(struct tree *tree, enum metric metric);
/* The node after this one in depth-first order of the links, or NO_ID. Without `descend`, it passes over the
 * node's children. */
uint32_t tree_next(const struct tree *tree, uint32_t node, bool descend);
