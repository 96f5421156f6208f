#include "output/views/wait_sites.h"

#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "diagnose/classify_wait.h"

/* The C and C++ libraries and their headers. Other libraries count as callers: a wait in libpq says more than
 * the line that ran the query. */
static bool is_runtime_step(const struct selection *selection, const struct path_step *step)
{
    const struct profile *profile = selection->profile;
    const struct label *label = &selection->labels[step->label];
    if (!label->system || step->location == NO_ID)
        return label->function == NO_ID;
    const struct profile_module *module = &profile->modules[profile->locations[step->location].module];
    return !module_is_library(module) || is_runtime_module(module->path);
}

/* The depth of a stack without the runtime's frames at its leaf end: 0 if all are the runtime's. */
static uint32_t caller_depth(const struct selection *selection, const struct path *path)
{
    uint32_t depth = path->depth;
    while (depth > 0 && is_runtime_step(selection, &path->steps[depth - 1]))
        depth--;
    return depth;
}

struct wait_site wait_site_of(const struct selection *selection, const struct path *whole, enum state state,
                              const struct place **place)
{
    const struct path path = path_user_part(selection, whole);
    uint32_t depth = caller_depth(selection, &path);
    const struct path_step *caller = &path.steps[(depth ?: path.depth) - 1];
    *place = step_place(selection->profile, caller);
    if (state == STATE_RUNNABLE)
        return (struct wait_site){caller->label, NO_ID, 0};
    return (struct wait_site){caller->label, depth && depth < path.depth ? path.steps[depth].label : NO_ID,
                              *place ? (*place)->line : 0};
}

static void add_named_callers(const struct selection *selection, const struct path *whole,
                              struct wait_callers *wait)
{
    const struct path path = path_user_part(selection, whole);
    for (uint32_t level = MAX(caller_depth(selection, &path), 1) - 1; level-- > 0;) {
        const struct label *label = &selection->labels[path.steps[level].label];
        if (!is_runtime_step(selection, &path.steps[level]) &&
            selection->profile->functions[label->function].named)
            wait_callers_add(wait, label->name);
    }
}

struct entry_callers entry_callers_find(const struct selection *selection)
{
    SCOPED(intern_clear) struct intern_table waits = {0}, sites = {0};
    struct entry_callers callers = {.ids = allocate(selection->entry_count, sizeof *callers.ids)};
    for (uint32_t i = 0; i < selection->entry_count; i++) {
        const struct selection_entry *entry = &selection->entries[i];
        enum state state = entry_wait_state(entry);
        bool added = false;
        /* A wait for a CPU is none of its callers' doing, so those share one answer. */
        uint32_t key[] = {state == STATE_RUNNABLE ? NO_ID : entry->path, state};
        if (weight_ns(&entry->weight, METRIC_WAIT) > 0)
            callers.ids[i] = intern(&waits, key, sizeof key, &added);
        if (!added)
            continue;
        const struct path *path = &selection->paths[entry->path];
        struct wait_site site = wait_site_of(selection, path, state, &(const struct place *){NULL});
        uint32_t site_key[] = {state, site.caller, site.call, site.line};
        struct wait_callers *wait = APPEND(callers.waits, callers.count);
        *wait = (struct wait_callers){.site = intern(&sites, site_key, sizeof site_key, NULL)};
        if (state != STATE_RUNNABLE)
            add_named_callers(selection, path, wait);
    }
    tell_waits_apart(callers.waits, callers.count);
    return callers;
}

void entry_callers_clear(struct entry_callers *callers)
{
    for (size_t i = 0; i < callers->count; i++)
        free((void *)callers->waits[i].names);
    free(callers->waits);
    free(callers->ids);
}
