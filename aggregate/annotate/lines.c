#include "aggregate/annotate/lines.h"

#include "base/memory.h"
#include "base/scope.h"

struct line_groups {
    const struct profile *profile;
    struct intern_table keys;
    struct line_sum *lines;
    uint32_t count;
};

static uint32_t line_of(void *context, const struct path_step *step)
{
    struct line_groups *groups = context;
    const struct place *place = step_place(groups->profile, step);
    struct line_sum line = {.file = "", .label = step->label, .module = NO_ID};
    if (place && place->line && *place->file) {
        line.file = place->file;
        line.line = place->line;
    }
    bool added;
    uint64_t key[] = {(uintptr_t)line.file, (uint64_t)line.line << 32 | line.label};
    uint32_t id = intern(&groups->keys, key, sizeof key, &added);
    if (added) {
        line.module = place ? groups->profile->locations[step->location].module : NO_ID;
        *APPEND(groups->lines, groups->count) = line;
    }
    return id;
}

struct line_sum *sums_by_line(const struct selection *selection, uint32_t *count)
{
    struct line_groups groups = {.profile = selection->profile};
    SCOPED(free_memory) struct sum *sums = sums_by_group(selection, line_of, &groups, count);
    for (uint32_t id = 0; id < groups.count; id++)
        groups.lines[id].sum = sums[id];
    intern_clear(&groups.keys);
    return groups.lines;
}

static const struct path_step *deepest_step(const struct path_step *first, const struct path_step *end,
                                            uint32_t label)
{
    while (end > first)
        if ((--end)->label == label && end->location != NO_ID)
            return end;
    return NULL;
}

static struct site site_at(const struct profile *profile, const struct path_step *step,
                           const struct path_step *end)
{
    struct site site = {step->location, step_place(profile, step), .callee = NO_ID};
    if (step + 1 < end) {
        site.callee = step[1].label;
        site.inlined = step_is_inlined_in(step + 1, step);
    }
    while (step + 1 < end && step_is_inlined_in(step + 1, step))
        step++;
    site.at_leaf = step + 1 == end;
    return site;
}

struct sites sites_of_label(const struct selection *selection, uint32_t label)
{
    struct sites all = {0};
    SCOPED(intern_clear) struct intern_table keys = {0};
    SCOPED(free_memory) struct weight *weights = sums_by_path(selection);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        const struct path_step *first = selection->paths[id].steps, *end = first + selection->paths[id].depth;
        const struct path_step *step = weight_is_zero(&weights[id]) ? NULL : deepest_step(first, end, label);
        if (!step)
            continue;
        all.recursive = all.recursive || deepest_step(first, step, label);
        struct site site = site_at(selection->profile, step, end);
        uint32_t key[] = {site.location, step->place, site.callee, site.inlined, site.at_leaf};
        uint32_t at = intern(&keys, key, sizeof key, NULL);
        if (at == all.count)
            *APPEND(all.sites, all.count) = site;
        weight_add(&all.sites[at].weight, &weights[id]);
    }
    return all;
}

void sites_clear(struct sites *sites)
{
    free(sites->sites);
}

static int compare_callees(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return COMPARE(a->callee, b->callee) ?: COMPARE(a->inlined, b->inlined);
}

struct main_callee sites_main_callee(struct site *sites, size_t count, bool real_only)
{
    sort(sites, count, sizeof *sites, compare_callees);
    struct main_callee best = {.label = NO_ID}, current = best;
    for (const struct site *site = sites; site < sites + count && site->callee != NO_ID; site++) {
        if (real_only && site->inlined)
            continue;
        if (site->callee != current.label)
            current = (struct main_callee){.label = site->callee};
        current.inlined = site->inlined;
        weight_add(&current.weight, &site->weight);
        if (callee_outweighs(&current, &best))
            best = current;
    }
    return best;
}
