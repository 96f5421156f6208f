#include "aggregate/comparison.h"

#include "aggregate/annotate/lines.h"
#include "aggregate/selection/system_code.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { KEY_COUNT = 3, NOISE_SIGMAS = 3 };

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
    struct intern_table *texts;
    const struct selection *selection;
};

/* Frees `text`. */
static uint32_t key_of(const struct items *side, char *text)
{
    uint32_t key = intern(side->texts, text, strlen(text), NULL);
    free(text);
    return key;
}

static struct item *add_item(struct items *side, const char *name, const char *detail, const struct sum *sum)
{
    struct item *item = APPEND(side->items, side->count);
    *item = (struct item){name, detail, {NO_ID, NO_ID, NO_ID}, *sum, NO_ID};
    return item;
}

/* A stripped function is named by its address, so it matches only within the same build-id. */
static const char *scope_of(const struct profile *profile, const struct profile_function *function)
{
    return function->named || function->module == NO_ID ? "" : profile->modules[function->module].build_id;
}

static void list_functions(struct items *side)
{
    const struct selection *selection = side->selection;
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t id = 0; id < selection->label_count; id++) {
        const struct label *label = &selection->labels[id];
        struct item *item = add_item(side, label->name, label->module, &sums[id]);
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
    for (uint32_t id = 0; id < profile->module_count; id++) {
        const struct profile_module *module = &profile->modules[id];
        if (weight_is_zero(&sums[id].inclusive))
            continue;
        struct item *item = add_item(side, module->name, "", &sums[id]);
        item->keys[0] = key_of(side, text_copy(module->path));
        item->keys[1] = key_of(side, text_copy(module->name));
        if (module_is_library(module))
            item->keys[2] = key_of(
                side, text_format("%.*s", (int)(strstr(module->name, ".so") - module->name), module->name));
        else if (module->name[0] != '[')
            item->keys[2] = key_of(side, text_copy("\nthe program"));
    }
    if (!weight_is_zero(&sums[profile->module_count].inclusive))
        add_item(side, NO_MODULE_NAME, "", &sums[profile->module_count])->keys[0] =
            key_of(side, text_copy(NO_MODULE_NAME));
}

/* Lines match by their distance from the function's first line, which survives edits elsewhere in the
 * file. */
static void list_lines(struct items *side)
{
    const struct profile *profile = side->selection->profile;
    uint32_t count;
    SCOPED(free_memory) struct line_sum *lines = sums_by_line(side->selection, &count);
    for (uint32_t id = 0; id < count; id++) {
        const struct line_sum *line = &lines[id];
        const struct label *label = &side->selection->labels[line->label];
        struct profile_function function = {
            .name = label->name, .full_name = label->name, .file = "", .named = true};
        if (label->function != NO_ID)
            function = profile->functions[label->function];
        const char *file = path_base_name(line->file), *scope = scope_of(profile, &function);
        long distance = line->line ? (long)line->line - (line->file == function.file ? function.line : 0) : 0;

        struct item *item = add_item(side, label->name, "", &line->sum);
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
            add_item(side, name, "", &(struct sum){0})->keys[0] = key_of(side, text_copy(name));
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
    comparison->pair_of[side] = allocate(items->count, sizeof(uint32_t));
    for (uint32_t id = 0; id < items->count; id++) {
        const struct item *item = &items->items[id];
        uint32_t pair = side == BEFORE && item->partner != NO_ID ? item->partner : comparison->pair_count;
        if (pair == comparison->pair_count)
            *APPEND(comparison->pairs, comparison->pair_count) =
                (struct pair){.name = item->name, .detail = item->detail};
        comparison->pairs[pair].sums[side] = item->sum;
        comparison->pair_of[side][id] = pair;
    }
}

struct comparison comparison_of_totals(const struct selection *before, const struct selection *after)
{
    struct comparison comparison = {
        .selections = {before, after},
        .per_second = !before->profile->run.launched || !after->profile->run.launched,
    };
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        comparison.scales[side] =
            comparison.per_second ? 1 / (double)MAX(comparison.selections[side]->duration_ns, 1) : 1e-9;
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
    struct items sides[SIDE_COUNT];
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        sides[side] = (struct items){.texts = &comparison->texts, .selection = comparison->selections[side]};
        listers[subject](&sides[side]);
    }
    for (size_t level = 0; level < KEY_COUNT; level++)
        match_by_key(sides, level);
    add_pairs(comparison, &sides[AFTER], AFTER);
    add_pairs(comparison, &sides[BEFORE], BEFORE);
    free(sides[BEFORE].items);
    free(sides[AFTER].items);
    return comparison;
}

void comparison_destroy(struct comparison *comparison)
{
    if (!comparison)
        return;
    free(comparison->pairs);
    free(comparison->pair_of[BEFORE]);
    free(comparison->pair_of[AFTER]);
    intern_clear(&comparison->texts);
    free(comparison);
}

/* The time that one sample stands for, in the comparison's unit. Missed ticks make it more than a period. */
static double sample_size(const struct comparison *comparison, enum side side, const struct weight *weight)
{
    const struct selection *selection = comparison->selections[side];
    const struct weight *basis = weight->samples ? weight : &selection->total;
    double sample_ns = basis->samples ? (double)basis->wall_ns / (double)basis->samples : 0;
    return fmax(sample_ns, (double)run_period_ns(&selection->profile->run)) * comparison->scales[side];
}

/* Tests against the hypothesis that nothing changed: both sample counts are then Poisson, around one pooled
 * amount. With pooling, a function that a short run happened to miss does not look new. */
struct change comparison_change(const struct comparison *comparison, const struct weight *before,
                                const struct weight *after, enum metric metric)
{
    struct change change = {
        .before = (double)weight_ns(before, metric) * comparison->scales[BEFORE],
        .after = (double)weight_ns(after, metric) * comparison->scales[AFTER],
    };
    double first = sample_size(comparison, BEFORE, before), second = sample_size(comparison, AFTER, after);
    double pooled = (change.before / first + change.after / second) / (1 / first + 1 / second);
    change.noise = NOISE_SIGMAS * sqrt(pooled * (first + second)) + fmax(first, second);
    change.real = fabs(change.after - change.before) > change.noise;
    return change;
}
