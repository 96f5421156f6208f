#include "aggregate/tree.h"

#include "base/memory.h"
#include "base/scope.h"

#include <string.h>

/* A path, read in the tree's direction. Once routes are sorted, those with a common prefix are neighbours, so
 * the tree is built without searching for children. */
struct route {
    const struct path_step *first;
    ptrdiff_t stride;
    uint32_t depth;
    const struct weight *weight;
    const struct label *labels;
};

static uint32_t label_at(const struct route *route, uint32_t level)
{
    return route->first[route->stride * (ptrdiff_t)level].label;
}

static uint32_t shared_depth(const struct route *a, const struct route *b)
{
    uint32_t level = 0, depth = MIN(a->depth, b->depth);
    while (level < depth && label_at(a, level) == label_at(b, level))
        level++;
    return level;
}

static int compare_routes(const void *left, const void *right)
{
    const struct route *a = left, *b = right;
    uint32_t level = shared_depth(a, b);
    if (level == a->depth || level == b->depth)
        return COMPARE(a->depth, b->depth);
    uint32_t first = label_at(a, level), second = label_at(b, level);
    int order = strcmp(a->labels[first].name, a->labels[second].name);
    return order ? order : COMPARE(first, second);
}

static struct route *sorted_routes(const struct selection *selection, const struct weight *weights,
                                   bool upward, size_t *count)
{
    struct route *routes = allocate(selection->path_count, sizeof *routes);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        const struct path *path = &selection->paths[id];
        if (!weight_is_zero(&weights[id]))
            routes[(*count)++] = (struct route){
                .first = &path->steps[upward ? path->depth - 1 : 0],
                .stride = upward ? -1 : 1,
                .depth = path->depth,
                .weight = &weights[id],
                .labels = selection->labels,
            };
    }
    sort(routes, *count, sizeof *routes, compare_routes);
    return routes;
}

static uint32_t add_node(struct tree *tree, uint32_t parent, uint32_t label)
{
    uint32_t depth = parent == NO_ID ? 0 : tree->nodes[parent].depth + 1;
    *APPEND(tree->nodes, tree->count) = (struct tree_node){
        .label = label, .parent = parent, .first_child = NO_ID, .next_sibling = NO_ID, .depth = depth};
    return tree->count - 1;
}

static void link_as_first_child(struct tree *tree, uint32_t id)
{
    struct tree_node *parent = &tree->nodes[tree->nodes[id].parent];
    tree->nodes[id].next_sibling = parent->first_child;
    parent->first_child = id;
}

static void add_exclusive(struct tree *tree, struct tree_node *node, const struct weight *weight)
{
    if (node->exclusive_id == 0) {
        node->exclusive_id = tree->exclusive_count;
        *APPEND(tree->exclusives, tree->exclusive_count) = (struct weight){0};
    }
    weight_add(&tree->exclusives[node->exclusive_id], weight);
}

/* Before this, each node holds only the time of the routes that end in it. */
static void link_and_sum(struct tree *tree, bool upward)
{
    for (uint32_t id = tree->count - 1; id > 0; id--) {
        struct tree_node *node = &tree->nodes[id];
        if (upward && node->depth == 1)
            add_exclusive(tree, node, &node->inclusive);
        weight_add(&tree->nodes[node->parent].inclusive, &node->inclusive);
        link_as_first_child(tree, id);
    }
}

struct tree *tree_create(const struct selection *selection, enum tree_direction direction)
{
    size_t count = 0;
    SCOPED(free_memory) struct weight *weights = sums_by_path(selection);
    SCOPED(free_memory)
    struct route *routes = sorted_routes(selection, weights, direction == TREE_BOTTOM_UP, &count);

    struct tree *tree = NEW(struct tree);
    *APPEND(tree->exclusives, tree->exclusive_count) = (struct weight){0};
    uint32_t node = add_node(tree, NO_ID, NO_ID);
    for (size_t i = 0; i < count; i++) {
        uint32_t level = i ? shared_depth(&routes[i - 1], &routes[i]) : 0;
        while (tree->nodes[node].depth > level)
            node = tree->nodes[node].parent;
        for (; level < routes[i].depth; level++)
            node = add_node(tree, node, label_at(&routes[i], level));
        weight_add(&tree->nodes[node].inclusive, routes[i].weight);
        if (direction == TREE_TOP_DOWN)
            add_exclusive(tree, &tree->nodes[node], routes[i].weight);
    }
    link_and_sum(tree, direction == TREE_BOTTOM_UP);
    return tree;
}

void tree_destroy(struct tree *tree)
{
    if (!tree)
        return;
    free(tree->nodes);
    free(tree->exclusives);
    free(tree);
}

struct weighed_node {
    uint64_t ns;
    uint32_t id;
};

static int compare_lightest_first(const void *left, const void *right)
{
    const struct weighed_node *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(a->ns, b->ns) : COMPARE(b->id, a->id);
}

void tree_sort_by_weight(struct tree *tree, enum metric metric)
{
    SCOPED(free_memory) struct weighed_node *children = NULL;
    for (uint32_t parent = 0; parent < tree->count; parent++) {
        size_t count = 0;
        for (uint32_t id = tree->nodes[parent].first_child; id != NO_ID; id = tree->nodes[id].next_sibling)
            *APPEND(children, count) =
                (struct weighed_node){weight_ns(&tree->nodes[id].inclusive, metric), id};
        sort(children, count, sizeof *children, compare_lightest_first);
        tree->nodes[parent].first_child = NO_ID;
        for (size_t i = 0; i < count; i++)
            link_as_first_child(tree, children[i].id);
    }
}

uint32_t tree_next(const struct tree *tree, uint32_t node, bool descend)
{
    if (descend && tree->nodes[node].first_child != NO_ID)
        return tree->nodes[node].first_child;
    while (node != NO_ID && tree->nodes[node].next_sibling == NO_ID)
        node = tree->nodes[node].parent;
    return node == NO_ID ? NO_ID : tree->nodes[node].next_sibling;
}

/* A node that is still to come: the routes that pass through it. */
struct pending_node {
    size_t first, end;
    uint32_t depth;
    struct weight inclusive;
};

struct tree_walk {
    struct weight *weights;
    struct route *routes;
    size_t route_count;
    struct pending_node *pending; /* the next one last. No two share a route */
    size_t pending_count;
    bool upward, by_name;
    enum metric metric;
};

static int compare_last_first(const void *left, const void *right, void *context)
{
    const struct tree_walk *walk = context;
    const struct pending_node *a = left, *b = right;
    int order = COMPARE(weight_ns(&a->inclusive, walk->metric), weight_ns(&b->inclusive, walk->metric));
    return order && !walk->by_name ? order : COMPARE(b->first, a->first);
}

/* Returns the weight of the routes that end in the node, which sort first. */
static struct weight push_children(struct tree_walk *walk, const struct pending_node *node)
{
    struct weight ending = {0};
    size_t at = node->first, siblings = walk->pending_count;
    for (; at < node->end && walk->routes[at].depth == node->depth; at++)
        weight_add(&ending, walk->routes[at].weight);
    while (at < node->end) {
        struct pending_node child = {.first = at, .depth = node->depth + 1};
        uint32_t label = label_at(&walk->routes[at], node->depth);
        for (; at < node->end && label_at(&walk->routes[at], node->depth) == label; at++)
            weight_add(&child.inclusive, walk->routes[at].weight);
        child.end = at;
        walk->pending[walk->pending_count++] = child;
    }
    qsort_r(walk->pending + siblings, walk->pending_count - siblings, sizeof *walk->pending,
            compare_last_first, walk);
    return ending;
}

static void start_walk(struct tree_walk *walk)
{
    push_children(walk, &(struct pending_node){.end = walk->route_count});
}

struct tree_walk *tree_walk_create(const struct selection *selection, enum tree_direction direction,
                                   bool by_name, enum metric metric)
{
    struct tree_walk *walk = NEW(struct tree_walk);
    *walk = (struct tree_walk){sums_by_path(selection), .upward = direction == TREE_BOTTOM_UP,
                               .by_name = by_name, .metric = metric};
    walk->routes = sorted_routes(selection, walk->weights, walk->upward, &walk->route_count);
    walk->pending = allocate(walk->route_count, sizeof *walk->pending);
    start_walk(walk);
    return walk;
}

void tree_walk_destroy(struct tree_walk *walk)
{
    free(walk->weights);
    free(walk->routes);
    free(walk->pending);
    free(walk);
}

bool tree_walk_next(struct tree_walk *walk, struct walked_node *node)
{
    if (walk->pending_count == 0) {
        start_walk(walk);
        return false;
    }
    struct pending_node next = walk->pending[--walk->pending_count];
    struct weight exclusive = push_children(walk, &next);
    if (walk->upward)
        exclusive = next.depth == 1 ? next.inclusive : (struct weight){0};
    *node = (struct walked_node){
        label_at(&walk->routes[next.first], next.depth - 1), next.depth, {exclusive, next.inclusive}};
    return true;
}
