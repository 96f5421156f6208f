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
