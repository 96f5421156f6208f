#include "diagnose/wait_callers.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text_stream.h"

/* Among short stacks, twice the depth is no more than a helper or two. */
enum { FEWEST_EXTRA_CALLS = 4 };

/* The stacks as a tree that grows from the sites outwards. */
struct caller_tree {
    struct intern_table keys;
    struct caller_node {
        size_t branches;
        bool ends_stack;
    } * nodes;
    size_t count;
};

struct site {
    const struct wait_callers *first;
    size_t shared_root; /* how many outer callers all its stacks have in common */
    size_t *depths;     /* of its distinct stacks */
    size_t count;
    size_t wait_count; /* with one, its stack is left out of the tree */
};

void wait_callers_add(struct wait_callers *wait, const char *name)
{
    if (wait->depth == 0 || wait->names[wait->depth - 1] != name)
        *APPEND(wait->names, wait->depth) = name;
}

static uint32_t node_under(struct caller_tree *tree, uint32_t parent, uintptr_t name)
{
    bool added;
    uint32_t id = intern(&tree->keys, (uintptr_t[]){parent, name}, 2 * sizeof(uintptr_t), &added);
    if (added)
        *APPEND(tree->nodes, tree->count) = (struct caller_node){0};
    if (added && parent != NO_ID)
        tree->nodes[parent].branches++;
    return id;
}

static void add_stack(struct caller_tree *tree, struct site *site, const struct wait_callers *wait)
{
    uint32_t node = node_under(tree, NO_ID, wait->site);
    for (size_t level = 0; site->wait_count > 1 && level < wait->depth; level++)
        node = node_under(tree, node, (uintptr_t)wait->names[level]);
    if (tree->nodes[node].ends_stack)
        return;
    tree->nodes[node].ends_stack = true;
    if (!site->first)
        *site = (struct site){wait, wait->depth, NULL, 0, site->wait_count};
    size_t shared = 0;
    while (shared < MIN(site->shared_root, wait->depth) &&
           wait->names[wait->depth - 1 - shared] == site->first->names[site->first->depth - 1 - shared])
        shared++;
    site->shared_root = shared;
    *APPEND(site->depths, site->count) = wait->depth;
}

static void name_callers(struct caller_tree *tree, const struct site *site, struct wait_callers *wait)
{
    size_t next = 0;
    uint32_t node = node_under(tree, NO_ID, wait->site);
    for (size_t level = 0;
         wait->has_siblings && level < wait->depth && wait->named_count < MOST_CALLERS_NAMED; level++) {
        if (tree->nodes[node].branches + tree->nodes[node].ends_stack > 1) {
            wait->named[wait->named_count++] = wait->names[level];
            next = level + 1;
        }
        node = node_under(tree, node, (uintptr_t)wait->names[level]);
    }
    size_t end = wait->depth - (wait->has_siblings ? site->shared_root : 0);
    while (next < end && wait->named_count < MOST_CALLERS_NAMED)
        wait->named[wait->named_count++] = wait->names[next++];
}

static int compare_depths(const void *left, const void *right)
{
    return COMPARE(*(const size_t *)left, *(const size_t *)right);
}

/* Against the median of the distinct stacks, so that it does not matter how many threads are stuck. */
static bool is_unusual(const struct site *site, const struct wait_callers *wait)
{
    size_t own = wait->depth + 1 - site->shared_root;
    size_t usual = site->depths[(site->count - 1) / 2] + 1 - site->shared_root;
    return own >= usual + MAX(usual, FEWEST_EXTRA_CALLS);
}

void tell_waits_apart(struct wait_callers *waits, size_t count)
{
    struct caller_tree tree = {0};
    SCOPED(free_memory) struct site *sites = allocate(count, sizeof *sites);
    for (size_t i = 0; i < count; i++)
        sites[waits[i].site].wait_count++;
    for (size_t i = 0; i < count; i++)
        add_stack(&tree, &sites[waits[i].site], &waits[i]);
    for (size_t id = 0; id < count; id++)
        sort(sites[id].depths, sites[id].count, sizeof *sites[id].depths, compare_depths);
    for (struct wait_callers *wait = waits; count && wait < waits + count; wait++) {
        wait->has_siblings = sites[wait->site].count > 1;
        wait->is_unusual = is_unusual(&sites[wait->site], wait);
        name_callers(&tree, &sites[wait->site], wait);
    }
    for (size_t id = 0; id < count; id++)
        free(sites[id].depths);
    intern_clear(&tree.keys);
    free(tree.nodes);
}

char *wait_callers_text(const struct wait_callers *wait)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    for (size_t i = 0; i < wait->named_count; i++)
        fprintf(out, "%s%s", i ? " < " : "", wait->named[i]);
    return text_stream_close(&text);
}
