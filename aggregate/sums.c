#include "aggregate/sums.h"

#include "base/memory.h"
#include "base/scope.h"

struct weight *sums_by_path(const struct selection *selection)
{
    struct weight *weights = allocate(selection->path_count, sizeof *weights);
    for (uint32_t i = 0; i < selection->entry_count; i++)
        weight_add(&weights[selection->entries[i].path], &selection->entries[i].weight);
    return weights;
}

struct weight *sums_by_thread(const struct selection *selection)
{
    struct weight *weights = allocate(selection->profile->thread_count, sizeof *weights);
    for (uint32_t i = 0; i < selection->entry_count; i++)
        weight_add(&weights[selection->entries[i].thread], &selection->entries[i].weight);
    return weights;
}

struct grouping {
    step_grouper *group_of;
    void *context;
    struct sum *sums;
    uint32_t *last_paths; /* by group: the path that it last counted */
    uint32_t count;
};

static void add_group(struct grouping *grouping)
{
    uint32_t count = grouping->count;
    *APPEND(grouping->last_paths, count) = NO_ID;
    *APPEND(grouping->sums, grouping->count) = (struct sum){0};
}

static void count_path(struct grouping *grouping, const struct path *path, uint32_t id,
                       const struct weight *weight)
{
    for (uint32_t level = 0; level < path->depth; level++) {
        uint32_t group = grouping->group_of(grouping->context, &path->steps[level]);
        if (group == NO_ID)
            continue;
        while (group >= grouping->count)
            add_group(grouping);
        if (grouping->last_paths[group] != id)
            weight_add(&grouping->sums[group].inclusive, weight);
        grouping->last_paths[group] = id;
        if (level == path->depth - 1)
            weight_add(&grouping->sums[group].exclusive, weight);
    }
}

static struct sum *sum_groups(const struct selection *selection, struct grouping *grouping)
{
    SCOPED(free_memory) struct weight *weights = sums_by_path(selection);
    for (uint32_t id = 0; id < selection->path_count; id++)
        if (!weight_is_zero(&weights[id]))
            count_path(grouping, &selection->paths[id], id, &weights[id]);
    free(grouping->last_paths);
    return grouping->sums ? grouping->sums : NEW(struct sum);
}

struct sum *sums_by_group(const struct selection *selection, step_grouper *group_of, void *context,
                          uint32_t *count)
{
    struct grouping grouping = {.group_of = group_of, .context = context};
    struct sum *sums = sum_groups(selection, &grouping);
    *count = grouping.count;
    return sums;
}

static uint32_t label_of(void *context, const struct step *step)
{
    (void)context;
    return step->label;
}

struct sum *sums_by_label(const struct selection *selection)
{
    struct grouping grouping = {.group_of = label_of};
    while (grouping.count < selection->label_count)
        add_group(&grouping);
    return sum_groups(selection, &grouping);
}
