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

struct group_sums {
    step_grouper *group_of;
    void *context;
    struct sum *sums;
    uint32_t *last_paths; /* by group: the path that it last counted */
    uint32_t count;
    const struct path *path; /* the one being counted */
};

static void add_group(struct group_sums *grouping)
{
    uint32_t count = grouping->count;
    *APPEND(grouping->last_paths, count) = NO_ID;
    *APPEND(grouping->sums, grouping->count) = (struct sum){0};
}

static void count_path(struct group_sums *grouping, const struct path *path, uint32_t id,
                       const struct weight *weight)
{
    grouping->path = path;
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

static struct sum *sum_groups(const struct selection *selection, struct group_sums *grouping)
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
    struct group_sums grouping = {.group_of = group_of, .context = context};
    struct sum *sums = sum_groups(selection, &grouping);
    *count = grouping.count;
    return sums;
}

/* For groups whose number is known. */
static struct sum *sum_known_groups(const struct selection *selection, struct group_sums *grouping,
                                    uint32_t count)
{
    while (grouping->count < count)
        add_group(grouping);
    return sum_groups(selection, grouping);
}

static uint32_t label_of(void *context, const struct path_step *step)
{
    (void)context;
    return step->label;
}

struct sum *sums_by_label(const struct selection *selection)
{
    return sum_known_groups(selection, &(struct group_sums){.group_of = label_of}, selection->label_count);
}

struct by_module {
    struct group_sums grouping;
    const struct profile *profile;
};

uint32_t module_of_step(const struct profile *profile, const struct path *path, const struct path_step *step)
{
    uint32_t module = step->location == NO_ID ? NO_ID : profile->locations[step->location].module;
    return module == NO_ID && step == &path->steps[path->depth - 1] ? profile->module_count : module;
}

static uint32_t module_of(void *context, const struct path_step *step)
{
    const struct by_module *by = context;
    return module_of_step(by->profile, by->grouping.path, step);
}

struct sum *sums_by_module(const struct selection *selection)
{
    struct by_module by = {{.group_of = module_of, .context = &by}, selection->profile};
    return sum_known_groups(selection, &by.grouping, selection->profile->module_count + 1);
}

struct by_neighbour {
    struct group_sums grouping;
    uint32_t label;
    enum neighbour neighbour;
};

/* Groups a step by the call from the step before it. */
static uint32_t neighbour_of(void *context, const struct path_step *step)
{
    const struct by_neighbour *by = context;
    if (step == by->grouping.path->steps)
        return NO_ID;
    uint32_t caller = step[-1].label, callee = step->label;
    if (by->neighbour == NEIGHBOUR_CALLER)
        return callee == by->label ? caller : NO_ID;
    return caller == by->label ? callee : NO_ID;
}

struct sum *sums_by_neighbour(const struct selection *selection, uint32_t label, enum neighbour neighbour)
{
    struct by_neighbour by = {{.group_of = neighbour_of, .context = &by}, label, neighbour};
    return sum_known_groups(selection, &by.grouping, selection->label_count);
}
