/* What the page of a comparison cannot sum for itself: which waits are idle, and which changes are real. */
#include "output/page/data.h"

#include "base/memory.h"
#include "output/flame/chains.h"
#include "output/flame/palette.h"

#include <math.h>
#include <string.h>

struct page_comparison *page_comparison_create(const struct report *report)
{
    struct page_comparison *page = NEW(struct page_comparison);
    page->all = comparison_create(report->before, report->selection, SUBJECT_FUNCTIONS);
    page->active = *page->all;
    double added[SIDE_COUNT] = {0};
    bool has_work = false;
    page->is_no_idle = true;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct selection *run = page->all->selections[side];
        bool *is_idle = page->active.is_idle[side] = allocate(run->entry_count, sizeof(bool));
        for (uint32_t i = 0; i < run->entry_count; i++) {
            const struct profile_thread *thread = &run->profile->threads[run->entries[i].thread];
            is_idle[i] = !thread->involvement && (page->all->is_idle[side][i] || !thread->ran);
            has_work |= !is_idle[i];
            page->is_no_idle &= is_idle[i] == (!thread->ran && !thread->involvement);
            if (is_idle[i] && !page->all->is_idle[side][i])
                added[side] += (double)run->entries[i].weight.wall_ns * page->all->scales[side];
        }
    }
    page->needs_idle = !has_work || fabs(added[AFTER] - added[BEFORE]) >
                                        RUN_TO_RUN_VARIATION * fmin(added[BEFORE], added[AFTER]);
    return page;
}

void page_comparison_destroy(struct page_comparison *page)
{
    if (!page)
        return;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        free(page->active.is_idle[side]);
    comparison_destroy(page->all);
    free(page);
}

/* The metrics that one comparison gives, and where each one's real changes go. */
struct metric_set {
    struct comparison *comparison;
    enum metric first, last;
    json_t *changes[METRIC_COUNT + 1];
};

static void add_functions(const struct metric_set *set)
{
    SCOPED(free_memory) struct sum_estimate *estimates = estimate_pairs(set->comparison);
    for (enum metric metric = set->first; metric <= set->last; metric++) {
        json_t *exclusive = json_array(), *inclusive = json_array();
        for (uint32_t id = 0; id < set->comparison->pair_count; id++) {
            if (change_of(set->comparison, &estimates[id].exclusive, metric).real)
                json_array_append_new(exclusive, json_integer(id));
            if (change_of(set->comparison, &estimates[id].inclusive, metric).real)
                json_array_append_new(inclusive, json_integer(id));
        }
        json_object_set_new(set->changes[metric], "exclusive", exclusive);
        json_object_set_new(set->changes[metric], "inclusive", inclusive);
    }
}

/* A chain is known by a path through it, and the depth of its first box. The earlier run's paths come first.
 */
static json_t *describe_chain(const struct flame_chains *chains, uint32_t id, int step)
{
    const struct chain *chain = &chains->chains[id];
    json_int_t path =
        chain->path->id + (chain->path->side == AFTER ? chains->selections[BEFORE]->path_count : 0);
    return json_pack("[IIi]", path, (json_int_t)(id ? chain->first_level + 1 : 0), step);
}

static void add_boxes(const struct metric_set *set, const struct flame_chains *chains)
{
    SCOPED(free_memory) struct sum_estimate *estimates = chain_estimates(chains, set->comparison);
    for (enum metric metric = set->first; metric <= set->last; metric++) {
        SCOPED(free_memory)
        struct chain_change *changes = chain_changes(chains, set->comparison, estimates, metric);
        json_t *boxes = json_array();
        for (uint32_t id = 0; id < chains->count; id++)
            if (changes[id].step != 0)
                json_array_append_new(boxes, describe_chain(chains, id, changes[id].step));
        json_object_set_new(set->changes[metric],
                            chains->direction == TREE_TOP_DOWN ? "top-down" : "inverted", boxes);
    }
}

/* `counter` is NULL for the metrics of time. */
static void add_metrics(json_t *by_metric, struct comparison *comparison, const char *counter,
                        const struct flame_chains *const *graphs)
{
    struct metric_set set = {
        comparison, counter ? METRIC_COUNT : METRIC_WALL, counter ? METRIC_COUNT : METRIC_WAIT, {0}};
    for (enum metric metric = set.first; metric <= set.last; metric++) {
        struct report_options options = {.metric = metric, .filters.counter = counter};
        json_object_set_new(by_metric, metric_name(&options), set.changes[metric] = json_object());
    }
    add_functions(&set);
    add_boxes(&set, graphs[TREE_TOP_DOWN]);
    add_boxes(&set, graphs[TREE_BOTTOM_UP]);
}

static json_t *describe_changes(struct comparison *comparison, const struct flame_chains *const *graphs)
{
    const struct run *run = &comparison->selections[AFTER]->profile->run;
    json_t *by_metric = json_object();
    add_metrics(by_metric, comparison, NULL, graphs);
    for (size_t i = 0; i < run->counter_count; i++) {
        SCOPED(counter_comparison_clear) struct counter_comparison counted = {0};
        if (comparison_by_counter(&counted, comparison, run->counters[i].name))
            add_metrics(by_metric, &counted.comparison, run->counters[i].name, graphs);
    }
    return by_metric;
}

static bool agree_on_idle(const struct page_comparison *page, enum side side)
{
    return memcmp(page->all->is_idle[side], page->active.is_idle[side],
                  page->all->selections[side]->entry_count * sizeof(bool)) == 0;
}

json_t *page_describe_changes(struct page_comparison *page)
{
    const struct selection *after = page->all->selections[AFTER];
    SCOPED(destroy_flame_chains)
    struct flame_chains *down = flame_chains_create(after, page->all, TREE_TOP_DOWN);
    SCOPED(destroy_flame_chains)
    struct flame_chains *up = flame_chains_create(after, page->all, TREE_BOTTOM_UP);
    const struct flame_chains *graphs[] = {[TREE_TOP_DOWN] = down, [TREE_BOTTOM_UP] = up};
    json_t *colours = json_array();
    for (int step = -CHANGE_STEPS; step <= CHANGE_STEPS; step++)
        json_array_append_new(colours, json_string(change_colour(step).text));
    bool differ = !agree_on_idle(page, BEFORE) || !agree_on_idle(page, AFTER);
    return json_pack("{so sb sb so so*}", "colours", colours, "isNoIdle", page->is_no_idle, "needsIdle",
                     page->needs_idle, "changes", describe_changes(page->all, graphs), "changesWithoutIdle",
                     differ ? describe_changes(&page->active, graphs) : NULL);
}
