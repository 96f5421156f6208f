#include "output/flame/chains.h"

#include "base/memory.h"
#include "output/flame/palette.h"

#include <math.h>
#include <string.h>

uint32_t flame_path_function(const struct flame_path *path, uint32_t level)
{
    const struct flame_chains *owner = path->owner;
    uint32_t step = owner->direction == TREE_TOP_DOWN ? level : path->path->depth - 1 - level;
    uint32_t label = path->path->steps[step].label;
    return owner->comparison ? owner->comparison->pair_of[path->side][label] : label;
}

const char *flame_path_name(const struct flame_path *path, uint32_t level)
{
    const struct flame_chains *owner = path->owner;
    uint32_t id = flame_path_function(path, level);
    return owner->comparison ? owner->comparison->pairs[id].name : owner->selections[AFTER]->labels[id].name;
}

/* The first level, from `level` on, at which two paths differ or one has ended. */
static uint32_t parting_level(const struct flame_path *a, const struct flame_path *b, uint32_t level)
{
    uint32_t depth = MIN(a->path->depth, b->path->depth);
    while (level < depth && flame_path_function(a, level) == flame_path_function(b, level))
        level++;
    return level;
}

static int compare_paths(const void *left, const void *right)
{
    const struct flame_path *a = left, *b = right;
    uint32_t level = parting_level(a, b, 0);
    if (level == a->path->depth || level == b->path->depth)
        return COMPARE(a->path->depth, b->path->depth);
    return strcmp(flame_path_name(a, level), flame_path_name(b, level))
               ?: COMPARE(flame_path_function(a, level), flame_path_function(b, level));
}

/* Sorted paths that pass through one box. */
struct branch {
    uint32_t low, high, parent, level;
};

static void find_chains(struct flame_chains *chains, uint32_t path_count)
{
    const struct flame_path *paths = chains->paths;
    SCOPED(free_memory) struct branch *pending = NULL;
    size_t pending_count = 0;
    *APPEND(pending, pending_count) = (struct branch){0, path_count, NO_ID, 0};
    while (pending_count > 0) {
        struct branch branch = pending[--pending_count];
        uint32_t id = chains->count, low = branch.low;
        uint32_t end = id ? parting_level(&paths[low], &paths[branch.high - 1], branch.level) : 0;
        *APPEND(chains->chains, chains->count) =
            (struct chain){&paths[low], branch.parent, branch.level, end};
        for (; low < branch.high && paths[low].path->depth == end; low++)
            chains->last_chains[paths[low].side][paths[low].id] = id;
        for (uint32_t high = branch.high, first; high > low; high = first) {
            uint32_t function = flame_path_function(&paths[high - 1], end);
            first = low + (uint32_t)COUNT_LEADING(i, high - low,
                                                  flame_path_function(&paths[low + i], end) != function);
            *APPEND(pending, pending_count) = (struct branch){first, high, id, end};
        }
    }
}

struct flame_chains *flame_chains_create(const struct selection *selection,
                                         const struct comparison *comparison, enum tree_direction direction)
{
    const struct selection *before = comparison ? comparison->selections[BEFORE] : NULL;
    struct flame_chains *chains = NEW(struct flame_chains);
    *chains = (struct flame_chains){
        .selections = {before, selection},
        .comparison = comparison,
        .direction = direction,
        .paths = allocate((size_t)selection->path_count + (before ? before->path_count : 0),
                          sizeof *chains->paths),
    };
    uint32_t count = 0;
    for (enum side side = before ? BEFORE : AFTER; side < SIDE_COUNT; side++) {
        const struct selection *run = chains->selections[side];
        chains->last_chains[side] = allocate(run->path_count, sizeof(uint32_t));
        for (uint32_t id = 0; id < run->path_count; id++)
            chains->paths[count++] = (struct flame_path){chains, &run->paths[id], side, id};
    }
    sort(chains->paths, count, sizeof *chains->paths, compare_paths);
    find_chains(chains, count);
    return chains;
}

void flame_chains_destroy(struct flame_chains *chains)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        free(chains->last_chains[side]);
    free(chains->paths);
    free(chains->chains);
    free(chains);
}

double *chain_amounts(const struct flame_chains *chains, enum metric metric)
{
    double *amounts = allocate(chains->count, sizeof *amounts);
    for (enum side side = chains->comparison ? BEFORE : AFTER; side < SIDE_COUNT; side++) {
        const struct selection *run = chains->selections[side];
        double scale = chains->comparison ? chains->comparison->scales[side] : 1;
        for (const struct selection_entry *entry = run->entries; entry != run->entries + run->entry_count;
             entry++)
            amounts[chains->last_chains[side][entry->path]] +=
                scale * (double)weight_ns(&entry->weight, metric);
    }
    for (uint32_t id = chains->count - 1; id > 0; id--)
        amounts[chains->chains[id].parent] += amounts[id];
    return amounts;
}

static uint32_t last_chain(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    (void)level;
    return ((const struct flame_chains *)context)->last_chains[side][entry->path];
}

struct sum_estimate *chain_estimates(const struct flame_chains *chains, const struct comparison *comparison)
{
    SCOPED(free_memory) uint32_t *parents = allocate(chains->count, sizeof *parents);
    for (uint32_t id = 0; id < chains->count; id++)
        parents[id] = chains->chains[id].parent;
    struct sum_estimate *estimates = estimate_rows(
        comparison, &(struct row_grouping){last_chain, (void *)chains, chains->count, .parents = parents});
    estimates[0].inclusive = estimate_total(comparison);
    return estimates;
}

struct chain_change *chain_changes(const struct flame_chains *chains, const struct comparison *comparison,
                                   const struct sum_estimate *estimates, enum metric metric)
{
    struct chain_change *changes = allocate(chains->count, sizeof *changes);
    double largest = 0;
    for (uint32_t id = 0; id < chains->count; id++) {
        changes[id].change = change_of(comparison, &estimates[id].inclusive, metric);
        if (changes[id].change.real)
            largest = fmax(largest, fabs(changes[id].change.own));
    }
    for (uint32_t id = 0; id < chains->count; id++)
        if (changes[id].change.real && largest > 0)
            changes[id].step = change_step(changes[id].change.own / largest);
    return changes;
}
