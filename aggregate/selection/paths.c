#include "aggregate/selection/paths.h"

#include "aggregate/selection/interpreter_frames.h"
#include "aggregate/selection/kernel_frames.h"
#include "aggregate/selection/languages.h"
#include "aggregate/selection/names.h"
#include "aggregate/selection/system_code.h"
#include "aggregate/selection/wait_frames.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

#define NOT_MADE (NO_ID - 1)

static const char truncated_name[] = "[truncated]";

struct function_facts {
    uint32_t label;   /* NO_ID until a path shows it */
    unsigned matches; /* MATCH_ bits */
    bool has_code;    /* some location lies in it, not only in copies that were inlined */
};

/* The labels that a thread's paths begin with; NO_ID for one that was not asked for. */
struct roots {
    uint32_t process, thread;
};

/* A thread stays apart from a function of the same name. */
enum label_kind { KIND_FRAME, KIND_THREAD, KIND_PROCESS, KIND_COUNT };

struct label_index {
    struct intern_table names;
    uint32_t *ids; /* by name */
    uint32_t count;
};

struct path_maker {
    struct selection *selection;
    const char **names, **languages;
    bool *system;
    bool hides_interpreter;
    bool *wait_locations; /* NULL where the internals of waits are shown */
    struct function_facts *functions;
    unsigned truncated_matches;
    struct intern_table texts, path_keys;
    struct label_index labels[KIND_COUNT];
    uint32_t *path_ids; /* by key */
    uint32_t key_count;
    bool *hidden; /* by level, in the stack of the path being made: the interpreter's frames; or NULL */
    struct path_step *steps; /* of the path being made */
    uint32_t depth;
};

struct path_maker *path_maker_create(struct selection *selection, struct filter *filter)
{
    const struct profile *profile = selection->profile;
    struct path_maker *maker = NEW(struct path_maker);
    maker->selection = selection;
    maker->names = choose_names(profile, &selection->filters, &maker->texts);
    maker->languages = find_languages(profile);
    maker->system = find_system_functions(profile);
    maker->hides_interpreter = !selection->filters.native && profile_has_interpreter(profile);
    maker->wait_locations = selection->filters.full_names ? NULL : find_wait_locations(profile);
    filter_note_name(filter, truncated_name);
    for (uint32_t id = 0; id < profile->function_count; id++) {
        filter_note_name(filter, maker->names[id]);
        filter_note_name(filter, profile->functions[id].name);
    }
    maker->truncated_matches = filter_match(filter, truncated_name);
    maker->functions = allocate(profile->function_count, sizeof *maker->functions);
    for (uint32_t id = 0; id < profile->function_count; id++) {
        maker->functions[id] = (struct function_facts){NO_ID, filter_match(filter, maker->names[id]), false};
        if (maker->names[id] != profile->functions[id].name)
            maker->functions[id].matches |= filter_match(filter, profile->functions[id].name);
    }
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        if (location->place_count)
            maker->functions[location->places[location->place_count - 1].function].has_code = true;
    }
    return maker;
}

void path_maker_destroy(struct path_maker *maker)
{
    for (uint32_t id = 0; id < maker->selection->path_count; id++)
        free((void *)maker->selection->paths[id].steps);
    free(maker->selection->paths);
    free(maker->selection->labels);
    free((void *)maker->names);
    free((void *)maker->languages);
    free(maker->system);
    free(maker->wait_locations);
    free(maker->functions);
    free(maker->path_ids);
    free(maker->steps);
    intern_clear(&maker->texts);
    for (enum label_kind kind = 0; kind < KIND_COUNT; kind++) {
        intern_clear(&maker->labels[kind].names);
        free(maker->labels[kind].ids);
    }
    intern_clear(&maker->path_keys);
    free(maker);
}

static uint32_t add_label(struct path_maker *maker, enum label_kind kind, struct label label)
{
    struct label_index *index = &maker->labels[kind];
    uint32_t name = intern(&index->names, label.name, strlen(label.name), NULL);
    if (name >= index->count) {
        label.name = intern_key(&index->names, name);
        *APPEND(index->ids, index->count) = maker->selection->label_count;
        *APPEND(maker->selection->labels, maker->selection->label_count) = label;
    }
    return index->ids[name];
}

static uint32_t add_plain_label(struct path_maker *maker, enum label_kind kind, const char *name)
{
    static const char *const modules[] = {
        [KIND_FRAME] = "", [KIND_THREAD] = "(thread)", [KIND_PROCESS] = "(process)"};
    return add_label(maker, kind, (struct label){.name = name, .function = NO_ID, .module = modules[kind]});
}

static uint32_t add_root_label(struct path_maker *maker, enum label_kind kind, const char *name, pid_t id)
{
    char number[16];
    snprintf(number, sizeof number, "%d", id);
    return add_plain_label(maker, kind, *name ? name : number);
}

/* Where functions share a label, it describes one that has code of its own rather than an inlined wrapper. */
static void share_label(const struct path_maker *maker, struct label *label, const struct label *other)
{
    bool has_code = label->function != NO_ID && maker->functions[label->function].has_code;
    bool system = label->system && other->system;
    if (has_code == maker->functions[other->function].has_code && strcmp(label->module, other->module) != 0)
        label->module = "(several)";
    else if (!has_code && maker->functions[other->function].has_code)
        *label = (struct label){label->name, other->function, other->module, system, other->language};
    label->system = system;
}

static uint32_t label_of_function(struct path_maker *maker, uint32_t function)
{
    struct function_facts *facts = &maker->functions[function];
    if (facts->label != NO_ID)
        return facts->label;
    const struct profile *profile = maker->selection->profile;
    uint32_t module = profile->functions[function].module;
    struct label label = {
        .name = maker->names[function],
        .function = function,
        .module = module == NO_ID ? "" : profile->modules[module].name,
        .system = maker->system[function],
        .language = maker->languages[function],
    };
    facts->label = add_label(maker, KIND_FRAME, label);
    share_label(maker, &maker->selection->labels[facts->label], &label);
    return facts->label;
}

static bool is_shown(const struct path_maker *maker, uint32_t level, const struct location *location,
                     uint32_t place)
{
    bool inlined = place + 1 < location->place_count;
    return !(maker->hidden && maker->hidden[level]) &&
           !(maker->functions[location->places[place].function].matches & MATCH_HIDE) &&
           !(inlined && maker->selection->filters.no_inlines);
}

/* Returns the MATCH_ bits of all its frames, hidden and inlined ones too. Sets `has_own_code` if a frame that
 * is shown is the user's own code. */
static unsigned match_frames(const struct path_maker *maker, const struct stack *stack, bool *has_own_code)
{
    unsigned matches = stack->truncated ? maker->truncated_matches : 0;
    for (uint32_t level = 0; level < stack->depth; level++) {
        const struct location *location = &maker->selection->profile->locations[stack->locations[level]];
        for (uint32_t place = 0; place < location->place_count; place++) {
            uint32_t function = location->places[place].function;
            matches |= maker->functions[function].matches;
            *has_own_code |= !maker->system[function] && is_shown(maker, level, location, place);
        }
    }
    return matches;
}

static void add_plain_step(struct path_maker *maker, uint32_t label)
{
    if (label != NO_ID)
        *APPEND(maker->steps, maker->depth) = (struct path_step){.label = label, .location = NO_ID};
}

static void add_frames(struct path_maker *maker, const struct stack *stack, bool own_code_only)
{
    struct stack user = stack_user_part(maker->selection->profile, stack);
    struct stack_position last = {0};
    if (maker->wait_locations)
        last = find_public_call(maker->selection->profile, maker->wait_locations, &user);
    uint32_t kernel_depth = stack->depth - user.depth;
    last.level += kernel_depth;
    for (uint32_t level = stack->depth; level-- > 0;) {
        if (level < last.level && level >= kernel_depth)
            continue;
        const struct location *location = &maker->selection->profile->locations[stack->locations[level]];
        for (uint32_t place = location->place_count; place-- > (level == last.level ? last.place : 0);) {
            uint32_t function = location->places[place].function;
            if (!is_shown(maker, level, location, place) || (own_code_only && maker->system[function]))
                continue;
            struct path_step step = {label_of_function(maker, function), stack->locations[level], place};
            *APPEND(maker->steps, maker->depth) = step;
        }
    }
}

static uint32_t add_path(struct path_maker *maker, struct roots roots, uint32_t stack_id)
{
    struct selection *selection = maker->selection;
    const struct filters *filters = &selection->filters;
    const struct stack *whole = &selection->profile->stacks[stack_id];
    struct stack user = stack_user_part(selection->profile, whole);
    const struct stack *stack = filters->no_kernel ? &user : whole;
    SCOPED(free_memory)
    bool *hidden = maker->hidden =
        maker->hides_interpreter ? find_interpreter_frames(selection->profile, stack) : NULL;
    bool has_own_code = false, must_match = filters->focus || filters->ignore || filters->own_code;
    unsigned matches = must_match ? match_frames(maker, stack, &has_own_code) : 0;
    if (matches & MATCH_IGNORE || (filters->focus && !(matches & MATCH_FOCUS)))
        return NO_ID;

    maker->depth = 0;
    add_plain_step(maker, roots.process);
    add_plain_step(maker, roots.thread);
    uint32_t root_depth = maker->depth;
    bool truncated = stack->truncated || stack->depth == 0;
    if (truncated)
        add_plain_step(maker, add_plain_label(maker, KIND_FRAME, truncated_name));
    add_frames(maker, stack, filters->own_code && has_own_code);
    if (maker->depth == root_depth)
        add_plain_step(maker, add_plain_label(maker, KIND_FRAME, "[hidden]"));

    *APPEND(selection->paths, selection->path_count) = (struct path){
        duplicate(maker->steps, maker->depth * sizeof *maker->steps), maker->depth, truncated, stack_id};
    return selection->path_count - 1;
}

static struct roots roots_of(struct path_maker *maker, const struct profile_thread *thread, uint32_t stack)
{
    const char *title = context_or_none(maker->selection->profile->stacks[stack].context)->title;
    const struct profile_process *process = &maker->selection->profile->processes[thread->process];
    struct roots roots = {NO_ID, NO_ID};
    if (maker->selection->filters.by_process)
        roots.process = add_root_label(maker, KIND_PROCESS, title ?: process->name, process->pid);
    if (maker->selection->filters.by_thread)
        roots.thread = add_root_label(maker, KIND_THREAD, thread->name, thread->tid);
    return roots;
}

/* Most reports have no roots. The stack's id then serves as the key, with no look-up. */
static uint32_t key_of(struct path_maker *maker, struct roots roots, uint32_t stack)
{
    uint32_t key[] = {roots.process, roots.thread, stack};
    return roots.process == NO_ID && roots.thread == NO_ID ? stack
                                                           : intern(&maker->path_keys, key, sizeof key, NULL);
}

uint32_t path_make(struct path_maker *maker, uint32_t thread, uint32_t stack)
{
    struct roots roots = roots_of(maker, &maker->selection->profile->threads[thread], stack);
    uint32_t key = key_of(maker, roots, stack);
    while (key >= maker->key_count)
        *APPEND(maker->path_ids, maker->key_count) = NOT_MADE;
    if (maker->path_ids[key] == NOT_MADE)
        maker->path_ids[key] = add_path(maker, roots, stack);
    return maker->path_ids[key];
}
