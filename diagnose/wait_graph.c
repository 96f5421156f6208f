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

/* Strikes out, from the nodes that need nobody backwards, all that cannot lead into a cycle of that demand.
 * Gives 0 for those, and more for the rest. */
static size_t *strike_out(const struct graph *graph, const struct adjacency *ahead, enum cycle_demand demand)
{
    SCOPED(adjacency_clear) struct adjacency back = adjacency_create(graph, true);
    SCOPED(free_memory) uint32_t *struck = allocate(graph->node_count, sizeof *struck);
    size_t *lives = allocate(graph->node_count, sizeof *lives), count = 0;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        size_t degree = ahead->first[node + 1] - ahead->first[node];
        lives[node] = demand == CYCLE_ANY ? degree : MIN(degree, 1);
        if (degree == 0)
            struck[count++] = node;
    }
    for (size_t done = 0; done < count; done++)
        for (size_t i = back.first[struck[done]]; i < back.first[struck[done] + 1]; i++)
            if (lives[back.nodes[i]] > 0 && --lives[back.nodes[i]] == 0)
                struck[count++] = back.nodes[i];
    return lives;
}

struct search {
    struct adjacency ahead;
    size_t *lives;
    uint32_t
        *cycle_of; /* by node: one more than the cycle that it leads into; NO_ID on the present path; or 0 */
    uint32_t *reached_by; /* by node: one more than the last cycle whose reach it is in */
    struct cycles cycles;
};

static uint32_t next_node(const struct search *search, uint32_t node)
{
    size_t i = search->ahead.first[node];
    while (search->lives[search->ahead.nodes[i]] == 0)
        i++;
    return search->ahead.nodes[i];
}

static void find_reach(struct search *search, struct cycle *cycle)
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

static void add_cycle(struct search *search, uint32_t member)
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

static void follow(struct search *search, uint32_t start)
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

struct cycles graph_find_cycles(const struct graph *graph, uint32_t start_count, enum cycle_demand demand)
{
    SCOPED(adjacency_clear) struct adjacency ahead = adjacency_create(graph, false);
    SCOPED(free_memory) size_t *lives = strike_out(graph, &ahead, demand);
    SCOPED(free_memory) uint32_t *cycle_of = allocate(graph->node_count, sizeof *cycle_of);
    SCOPED(free_memory) uint32_t *reached_by = allocate(graph->node_count, sizeof *reached_by);
    struct search search = {ahead, lives, cycle_of, reached_by, {0}};
    for (uint32_t node = 0; node < start_count; node++)
        if (lives[node] > 0)
            follow(&search, node);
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
