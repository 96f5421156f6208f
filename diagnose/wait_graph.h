/* Cycles in a graph of waits. Pure. An edge leads from a waiter to one that could release it; any one of a
 * node's successors is enough, and a node without any waits for nobody. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct edge {
    uint32_t from, to;
};

/* Zeroed at first. Where several of a node's edges lead into a cycle, the first is taken. */
struct graph {
    uint32_t node_count;
    struct edge *edges;
    size_t edge_count;
};

struct cycle {
    uint32_t *members; /* in the order in which they wait, from the lowest */
    uint32_t *behind;  /* nodes that lead into it */
    uint32_t *reach;   /* the members, and all that could release any of them */
    size_t member_count, behind_count, reach_count;
};

struct cycles {
    struct cycle *items;
    size_t count;
};

enum cycle_demand {
    CYCLE_INESCAPABLE, /* no path leads from it to a node that waits for nobody */
    CYCLE_ANY,
};

/* Cycles that the nodes in `is_start` lead into, no two with a member in common. NULL stands for all nodes.
 */
struct cycles graph_find_cycles(const struct graph *graph, const bool *is_start, enum cycle_demand demand);
void cycles_clear(struct cycles *cycles);
