#include "aggregate/comparison.h"

#include "aggregate/annotate/lines.h"
#include "aggregate/comparison/idle_waits.h"
#include "aggregate/counters.h"
#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/repetitions.h"
#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { KEY_COUNT = 3 };

/* A row of one side. Rows are matched by their keys, the strictest first. Each is an id in the comparison's
 * texts, or NO_ID. */
struct item {
    const char *name, *detail;
    uint32_t keys[KEY_COUNT];
    struct sum sum;
    uint32_t partner; /* on the other side, or NO_ID */
};

struct items {
    struct item *items;
    uint32_t count;
    uint32_t *item_of; /* by the id of a label, module, line or thread; or NO_ID */
    uint32_t id_count;
    struct intern_table *texts, *line_ids;
    const struct selection *selection;
};

/* Frees `text`. */
static uint32_t key_of(const struct items *side, char *text)
{
    uint32_t key = intern(side->texts, text, strlen(text), NULL);
    free(text);
    return key;
}

static void map_id(struct items *side, uint32_t id, uint32_t item)
{
    while (side->id_count <= id)
        *APPEND(side->item_of, side->id_count) = NO_ID;
    side->item_of[id] = item;
}

static struct item *add_item(struct items *side, uint32_t id, const char *name, const char *detail,
                             const struct sum *sum)
{
    map_id(side, id, side->count);
    struct item *item = APPEND(side->items, side->count);
    *item = (struct item){name, detail, {NO_ID, NO_ID, NO_ID}, *sum, NO_ID};
    return item;
}

/* A stripped function is named by its address, so it matches only within the same build-id. One of the
 * kernel matches only there. */
static const char *scope_of(const struct profile *profile, const struct profile_function *function)
{
    if (function_is_kernel(profile, function))
        return "kernel";
    return function->named || function->module == NO_ID ? "" : profile->modules[function->module].build_id;
}

static void list_functions(struct items *side)
{
    const struct selection *selection = side->selection;
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        struct item *item = add_item(side, id, label->name, label->module, &sums[id]);
        if (label->function == NO_ID) {
            item->keys[0] = key_of(side, text_format("%s\n%s", label->name, label->module));
            continue;
        }
        const struct profile_function *function = &selection->profile->functions[label->function];
        const char *scope = scope_of(selection->profile, function), *file = path_base_name(function->file);
        item->keys[0] = key_of(side, text_format("%s\n%s\n%s", function->full_name, file, scope));
        item->keys[1] = key_of(side, text_format("%s\n%s", function->full_name, scope));
        item->keys[2] = key_of(side, text_format("%s\n%s", function->name, scope));
    }
}

static void list_modules(struct items *side)
{
    const struct profile *profile = side->selection->profile;
    SCOPED(free_memory) struct sum *sums = sums_by_module(side->selection);
    SCOPED(intern_clear) struct intern_table paths = {0};
    for (uint32_t id = 0; id < profile->module_count; id++) {
        const struct profile_module *module = &profile->modules[id];
        if (weight_is_zero(&sums[id].inclusive))
            continue;
        /* Without a build-id, a module comes once for each run. */
        uint32_t at = intern(&paths, module->path, strlen(module->path), NULL);
        if (at < side->count) {
            map_id(side, id, at);
            sum_add(&side->items[at].sum, &sums[id]);
            continue;
        }
        struct item *item = add_item(side, id, module->name, "", &sums[id]);
        item->keys[0] = key_of(side, text_copy(module->path));
        item->keys[1] = key_of(side, text_copy(module->name));
        if (module_is_library(module))
            item->keys[2] = key_of(
                side, text_format("%.*s", (int)(strstr(module->name, ".so") - module->name), module->name));
        else if (module->name[0] != '[')
            item->keys[2] = key_of(side, text_copy("\nthe program"));
    }
    if (!weight_is_zero(&sums[profile->module_count].inclusive))
        add_item(side, profile->module_count, NO_MODULE_NAME, "", &sums[profile->module_count])->keys[0] =
            key_of(side, text_copy(NO_MODULE_NAME));
}

struct line_key {
    const char *file; /* NULL where the line is not known */
    uint32_t line, label;
};

/* Lines match by their distance from the function's first line, which survives edits elsewhere in the
 * file. */
static void list_lines(struct items *side)
{
    const struct profile *profile = side->selection->profile;
    uint32_t count;
    SCOPED(free_memory) struct line_sum *lines = sums_by_line(side->selection, &count);
    for (uint32_t id = 0; id < count; id++) {
        const struct line_sum *line = &lines[id];
        struct line_key key = {line->line ? line->file : NULL, line->line, line->label};
        intern(side->line_ids, &key, sizeof key, NULL);
        const struct label *label = &side->selection->labels[line->label];
        struct profile_function function = {
            .name = label->name, .full_name = label->name, .file = "", .named = true};
        if (label->function != NO_ID)
            function = profile->functions[label->function];
        const char *file = path_base_name(line->file), *scope = scope_of(profile, &function);
        long distance = line->line ? (long)line->line - (line->file == function.file ? function.line : 0) : 0;

        struct item *item = add_item(side, id, label->name, "", &line->sum);
        item->keys[0] =
            key_of(side, text_format("%s\n%s\n%s\n%ld", function.full_name, scope, file, distance));
        item->keys[1] = key_of(side, text_format("%s\n%s\n%s\n%ld", function.name, scope, file, distance));
        item->keys[2] = key_of(side, text_format("%s\n%s\n%ld", function.name, scope, distance));
        if (line->line) {
            item->name = intern_key(side->texts, key_of(side, text_format("%s:%u", file, line->line)));
            item->detail = label->name;
        }
    }
}

/* Ids differ from run to run, so the threads of one name are one item. */
static void list_threads(struct items *side)
{
    const struct profile *profile = side->selection->profile;
    SCOPED(free_memory) struct weight *weights = sums_by_thread(side->selection);
    SCOPED(intern_clear) struct intern_table names = {0};
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        const char *name = thread->name;
        if (weight_is_zero(&weights[id]))
            continue;
        uint32_t at = intern(&names, name, strlen(name), NULL);
        if (at >= side->count)
            add_item(side, id, name, "", &(struct sum){0})->keys[0] = key_of(side, text_copy(name));
        map_id(side, id, at);
        sum_add(&side->items[at].sum, &(struct sum){weights[id], weights[id]});
        if (thread->tid && thread->tid == profile->processes[thread->process].pid)
            side->items[at].keys[1] = key_of(side, text_copy("\nthe main thread"));
    }
}

/* Pairs up the unmatched items whose key at this level is unique on each side. */
static void match_by_key(struct items *sides, size_t level)
{
    struct claim {
        uint32_t count[SIDE_COUNT], item[SIDE_COUNT];
    };
    uint32_t key_count = sides->texts->count;
    SCOPED(free_memory) struct claim *claims = allocate(key_count, sizeof *claims);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        for (uint32_t id = 0; id < sides[side].count; id++) {
            const struct item *item = &sides[side].items[id];
            if (item->partner != NO_ID || item->keys[level] == NO_ID)
                continue;
            claims[item->keys[level]].count[side]++;
            claims[item->keys[level]].item[side] = id;
        }
    for (const struct claim *claim = claims; claim < claims + key_count; claim++)
        if (claim->count[BEFORE] == 1 && claim->count[AFTER] == 1) {
            sides[BEFORE].items[claim->item[BEFORE]].partner = claim->item[AFTER];
            sides[AFTER].items[claim->item[AFTER]].partner = claim->item[BEFORE];
        }
}

/* The later run's items come first, so that their ids are those of their pairs. */
static void add_pairs(struct comparison *comparison, const struct items *items, enum side side)
{
    SCOPED(free_memory) uint32_t *pairs = allocate(items->count, sizeof *pairs);
    for (uint32_t id = 0; id < items->count; id++) {
        const struct item *item = &items->items[id];
        uint32_t pair = side == BEFORE && item->partner != NO_ID ? item->partner : comparison->pair_count;
        if (pair == comparison->pair_count)
            *APPEND(comparison->pairs, comparison->pair_count) =
                (struct pair){.name = item->name, .detail = item->detail};
        comparison->pairs[pair].sums[side] = item->sum;
        pairs[id] = pair;
    }
    comparison->pair_of[side] = allocate(items->id_count, sizeof(uint32_t));
    for (uint32_t id = 0; id < items->id_count; id++)
        comparison->pair_of[side][id] = items->item_of[id] == NO_ID ? NO_ID : pairs[items->item_of[id]];
}

struct comparison comparison_of_totals(const struct selection *before, const struct selection *after)
{
    struct comparison comparison = {
        .selections = {before, after},
        .per_second = !before->profile->run.launched || !after->profile->run.launched,
    };
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct selection *selection = comparison.selections[side];
        comparison.run_counts[side] = repetition_count(selection->profile);
        comparison.scales[side] = comparison.per_second ? 1 / (double)MAX(selection->duration_ns, 1)
                                                        : 1e-9 / comparison.run_counts[side];
    }
    return comparison;
}

struct comparison *comparison_create(const struct selection *before, const struct selection *after,
                                     enum subject subject)
{
    static void (*const listers[])(struct items *) = {
        [SUBJECT_FUNCTIONS] = list_functions,
        [SUBJECT_MODULES] = list_modules,
        [SUBJECT_LINES] = list_lines,
        [SUBJECT_THREADS] = list_threads,
    };
    struct comparison *comparison = NEW(struct comparison);
    *comparison = comparison_of_totals(before, after);
    comparison->subject = subject;
    find_idle_waits(comparison);
    struct items sides[SIDE_COUNT];
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        sides[side] = (struct items){.texts = &comparison->texts,
                                     .line_ids = &comparison->line_ids[side],
                                     .selection = comparison->selections[side]};
        listers[subject](&sides[side]);
    }
    for (size_t level = 0; level < KEY_COUNT; level++)
        match_by_key(sides, level);
    add_pairs(comparison, &sides[AFTER], AFTER);
    add_pairs(comparison, &sides[BEFORE], BEFORE);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        free(sides[side].items);
        free(sides[side].item_of);
    }
    return comparison;
}

void comparison_destroy(struct comparison *comparison)
{
    if (!comparison)
        return;
    free(comparison->pairs);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        free(comparison->pair_of[side]);
        free(comparison->is_idle[side]);
        intern_clear(&comparison->line_ids[side]);
    }
    intern_clear(&comparison->texts);
    free(comparison);
}

bool comparison_by_counter(struct counter_comparison *result, const struct comparison *comparison,
                           const char *name)
{
    *result = (struct counter_comparison){.comparison = *comparison};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct run *run = &comparison->selections[side]->profile->run;
        uint32_t counter = counter_find(run, name);
        if (counter == NO_ID || run->counters[counter].is_partial)
            return false;
        result->selections[side] = selection_with_counter(comparison->selections[side], counter);
        result->comparison.selections[side] = result->selections[side];
    }
    return true;
}

void counter_comparison_clear(struct counter_comparison *comparison)
{
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        selection_destroy(comparison->selections[side]);
}

static uint32_t line_id_at(const struct comparison *comparison, enum side side, const struct path_step *step)
{
    const struct place *place = step_place(comparison->selections[side]->profile, step);
    struct line_key key = {.label = step->label};
    if (place && place->line && *place->file)
        key = (struct line_key){place->file, place->line, step->label};
    return intern_find(&comparison->line_ids[side], &key, sizeof key);
}

uint32_t comparison_pair_at(const struct comparison *comparison, enum side side,
                            const struct selection_entry *entry, uint32_t level)
{
    const struct selection *selection = comparison->selections[side];
    const struct path *path = &selection->paths[entry->path];
    uint32_t id = entry->thread;
    if (comparison->subject == SUBJECT_FUNCTIONS)
        id = path->steps[level].label;
    else if (comparison->subject == SUBJECT_MODULES)
        id = module_of_step(selection->profile, path, &path->steps[level]);
    else if (comparison->subject == SUBJECT_LINES)
        id = line_id_at(comparison, side, &path->steps[level]);
    return id == NO_ID ? NO_ID : comparison->pair_of[side][id];
}
