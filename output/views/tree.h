/* The rows of `tree`, for a view that puts other figures beside them. */
#pragma once

#include "aggregate/tree.h"
#include "output/view.h"

enum { TREE_DEPTH_CELL };

/* Adds the rows of a top-down tree. Returns, by node, the row that it is part of or NO_ID; the caller frees
 * the array. */
uint32_t *tree_add_rows(struct table *table, const struct view_request *request, struct tree *tree);
