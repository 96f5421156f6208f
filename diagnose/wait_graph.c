#include "diagnose/wait_graph.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"

/* The neighbours of node n are nodes[first[n]] up to nodes[first[n + 1]]. */
struct adjacency {
    size_t *first;
    uint32_t *nodes;
};

static struct adjacency adjacency_create(const struct graph *graph, bool backwards)
{
    struct adjacency lists = {allocate(graph->node_count + 1, sizeof(size_t)),
                              allocate(graph->edge_count, sizeof(uint32_t))};
    for (size_t i = 0; i < graph->edge_count; i++)
        lists.first[backwards ? graph->edges[i].to : graph->edges[i].from]++;
    for (uint32_t node = 0; node < graph->node_count; node++)
        lists.first[node + 1] += lists.first[node];
    for (size_t i = graph->edge_count; i-- > 0;) {
        struct edge edge = graph->edges[i];
        lists.nodes[--lists.first[backwards ? edge.to : edge.from]] = backwards ? edge.from : edge.to;
    }
    return lists;
}

static void adjacency_clear(struct adjacency *lists)
{
    free(lists->first);
    free(lists->nodes);
}

/* Starting from the nodes that wait for nobody, and going against the edges, removes all nodes that cannot
 * lead into a cycle of the kind demanded. Gives a count by node, which is 0 for those removed. */
static size_t *prune(const struct graph *graph, const struct adjacency *ahead, enum cycle_demand demand)
{
    SCOPED(adjacency_clear) struct adjacency back = adjacency_create(graph, true);
    SCOPED(free_memory) uint32_t *pruned = allocate(graph->node_count, sizeof *pruned);
    size_t *live_edges = allocate(graph->node_count, sizeof *live_edges), count = 0;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        size_t degree = ahead->first[node + 1] - ahead->first[node];
        live_edges[node] = demand == CYCLE_ANY ? degree : MIN(degree, 1);
        if (degree == 0)
            pruned[count++] = node;
    }
    for (size_t done = 0; done < count; done++)
        for (size_t i = back.first[pruned[done]]; i < back.first[pruned[done] + 1]; i++)
            if (live_edges[back.nodes[i]] > 0 && --live_edges[back.nodes[i]] == 0)
                pruned[count++] = back.nodes[i];
    return live_edges;
}

struct cycle_search {
    struct adjacency ahead;
    size_t *live_edges;
    /* By node, with cycles numbered from 1. */
    uint32_t *cycle_of;   /* the cycle that it leads into; NO_ID while it is on the path being traced; or 0 */
    uint32_t *reached_by; /* the last cycle whose `reach` has it */
    struct cycles cycles;
};

static uint32_t next_node(const struct cycle_search *search, uint32_t node)
{
    size_t i = search->ahead.first[node];
    while (search->live_edges[search->ahead.nodes[i]] == 0)
        i++;
    return search->ahead.nodes[i];
}

static void find_reach(struct cycle_search *search, struct cycle *cycle)
{
    uint32_t mark = (uint32_t)search->cycles.count;
    *APPEND(cycle->reach, cycle->reach_count) = cycle->members[0];
    search->reached_by[cycle->members[0]] = mark;
    for (size_t done = 0; done < cycle->reach_count; done++) {
        uint32_t node = cycle->reach[done];
        for (size_t i = search->ahead.first[node]; i < search->ahead.first[node + 1]; i++) {
            uint32_t next = search->ahead.nodes[i];
            if (search->reached_by[next] != mark)
                *APPEND(cycle->reach, cycle->reach_count) = next;
            search->reached_by[next] = mark;
        }
    }
}

static void add_cycle(struct cycle_search *search, uint32_t member)
{
    uint32_t lowest = member;
    for (uint32_t node = next_node(search, member); node != member; node = next_node(search, node))
        lowest = MIN(lowest, node);
    struct cycle *cycle = APPEND(search->cycles.items, search->cycles.count);
    *cycle = (struct cycle){0};
    for (uint32_t node = lowest; search->cycle_of[node] == NO_ID; node = next_node(search, node)) {
        *APPEND(cycle->members, cycle->member_count) = node;
        search->cycle_of[node] = (uint32_t)search->cycles.count;
    }
    find_reach(search, cycle);
}

static void trace_path(struct cycle_search *search, uint32_t start)
{
    uint32_t end = start;
    for (; search->cycle_of[end] == 0; end = next_node(search, end))
        search->cycle_of[end] = NO_ID;
    if (search->cycle_of[end] == NO_ID)
        add_cycle(search, end);
    struct cycle *cycle = &search->cycles.items[search->cycle_of[end] - 1];
    for (uint32_t node = start; search->cycle_of[node] == NO_ID; node = next_node(search, node)) {
        *APPEND(cycle->behind, cycle->behind_count) = node;
        search->cycle_of[node] = search->cycle_of[end];
    }
}

struct cycles graph_find_cycles(const struct graph *graph, const bool *is_start, enum cycle_demand demand)
{
    SCOPED(adjacency_clear) struct adjacency ahead = adjacency_create(graph, false);
    SCOPED(free_memory) size_t *live_edges = prune(graph, &ahead, demand);
    SCOPED(free_memory) uint32_t *cycle_of = allocate(graph->node_count, sizeof *cycle_of);
    SCOPED(free_memory) uint32_t *reached_by = allocate(graph->node_count, sizeof *reached_by);
    struct cycle_search search = {ahead, live_edges, cycle_of, reached_by, {0}};
    for (uint32_t node = 0; node < graph->node_count; node++)
        if (live_edges[node] > 0 && (!is_start || is_start[node]))
            trace_path(&search, node);
    return search.cycles;
}

void cycles_clear(struct cycles *cycles)
{
    for (size_t i = 0; i < cycles->count; i++) {
        free(cycles->items[i].members);
        free(cycles->items[i].behind);
        free(cycles->items[i].reach);
    }
    free(cycles->items);
}
