#include "aggregate/selection/names.h"

#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { READABLE_LENGTH = 72, DEEPEST_ELISION = 3 };

/* Finds the keys that stand for more than one text. */
struct clashes {
    struct intern_table keys;
    const char **meanings; /* by key: its one meaning, or NULL once it has had two */
    uint32_t count;
};

static uint32_t note_meaning(struct clashes *clashes, const void *key, size_t size, const char *meaning)
{
    uint32_t id = intern(&clashes->keys, key, size, NULL);
    if (id >= clashes->count)
        *APPEND(clashes->meanings, clashes->count) = meaning;
    else if (clashes->meanings[id] && strcmp(clashes->meanings[id], meaning) != 0)
        clashes->meanings[id] = NULL;
    return id;
}

static bool is_clash(const struct clashes *clashes, uint32_t key)
{
    return key < clashes->count && !clashes->meanings[key];
}

static void clear_clashes(struct clashes *clashes)
{
    intern_clear(&clashes->keys);
    free((void *)clashes->meanings);
}

struct candidate {
    const struct profile_function *function;
    const char **name;
    uint32_t key; /* its id in the `struct clashes` that is in use */
};

/* The functions that a report can show. */
static struct candidate *list_candidates(const struct profile *profile, bool no_inlines, const char **names,
                                         size_t *count)
{
    SCOPED(free_memory) bool *listed = allocate(profile->function_count, sizeof *listed);
    struct candidate *candidates = allocate(profile->function_count, sizeof *candidates);
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        for (uint32_t i = 0; i < location->place_count; i++) {
            uint32_t function = location->places[i].function;
            if (listed[function] || (no_inlines && i + 1 < location->place_count))
                continue;
            listed[function] = true;
            candidates[(*count)++] =
                (struct candidate){&profile->functions[function], &names[function], NO_ID};
        }
    }
    return candidates;
}

char *name_elide(const char *name, int kept)
{
    char *elided = allocate(strlen(name) + 1, sizeof "..."), *end = elided;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool opens = *at == '<' || *at == '(';
        depth -= depth > 0 && (*at == '>' || *at == ')');
        if (depth <= kept)
            *end++ = *at;
        if (opens && depth++ == kept && at[1] != ')')
            end = stpcpy(end, "...");
    }
    return elided;
}

/* The short name and the parameters, which is how a programmer tells overloads apart. */
static char *signature_of(const struct profile_function *function)
{
    const char *at = strrchr(function->full_name, ')');
    for (int depth = 0; at && at > function->full_name; at--)
        if ((depth += (*at == ')') - (*at == '(')) == 0)
            return text_format("%s%s", function->name, at);
    return text_copy(function->full_name);
}

static char *full_name_of(const struct profile_function *function)
{
    return text_copy(function->full_name);
}

/* A full name can run to a thousand characters. Elides its inner brackets where it stays unambiguous. */
static void shorten(struct candidate *overloads, size_t count,
                    char *(*spell)(const struct profile_function *), int kept, struct intern_table *texts)
{
    SCOPED(clear_clashes) struct clashes clashes = {0};
    for (size_t i = 0; i < count; i++) {
        SCOPED(free_memory) char *spelled = spell(overloads[i].function);
        SCOPED(free_memory) char *elided = name_elide(spelled, kept);
        overloads[i].key = note_meaning(&clashes, elided, strlen(elided), overloads[i].function->full_name);
    }
    for (size_t i = 0; i < count; i++) {
        const char *elided = intern_key(&clashes.keys, overloads[i].key);
        size_t length = strlen(*overloads[i].name);
        if (length > READABLE_LENGTH && strlen(elided) < length && !is_clash(&clashes, overloads[i].key))
            *overloads[i].name = intern_text(texts, elided);
    }
}

static void tell_overloads_apart(struct candidate *candidates, size_t count, struct intern_table *texts)
{
    SCOPED(clear_clashes) struct clashes clashes = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_function *function = candidates[i].function;
        candidates[i].key =
            note_meaning(&clashes, function->name, strlen(function->name), function->full_name);
    }
    SCOPED(free_memory) struct candidate *overloads = NULL;
    size_t overload_count = 0;
    for (size_t i = 0; i < count; i++)
        if (is_clash(&clashes, candidates[i].key)) {
            *candidates[i].name = candidates[i].function->full_name;
            *APPEND(overloads, overload_count) = candidates[i];
        }
    for (int kept = 1; kept <= DEEPEST_ELISION; kept++) {
        shorten(overloads, overload_count, signature_of, kept, texts);
        shorten(overloads, overload_count, full_name_of, kept, texts);
    }
}

/* Adds the file to static functions that have one name in two files of one module. Across modules a name
 * stays one label, since users expect one row for `main` of many programs, or for a wrapper and its
 * function. */
static void tell_files_apart(struct candidate *candidates, size_t count, struct intern_table *texts)
{
    SCOPED(clear_clashes) struct clashes clashes = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_function *function = candidates[i].function;
        uint64_t key[] = {function->module, (uintptr_t)function->full_name};
        candidates[i].key =
            *function->file ? note_meaning(&clashes, key, sizeof key, path_base_name(function->file)) : NO_ID;
    }
    for (size_t i = 0; i < count; i++)
        if (is_clash(&clashes, candidates[i].key)) {
            SCOPED(free_memory)
            char *name =
                text_format("%s (%s)", *candidates[i].name, path_base_name(candidates[i].function->file));
            *candidates[i].name = intern_text(texts, name);
        }
}

/* A kernel function and one of the program's, as sigsuspend, must not become one label. */
static void tell_kernel_apart(const struct profile *profile, struct candidate *candidates, size_t count,
                              struct intern_table *texts)
{
    SCOPED(clear_clashes) struct clashes clashes = {0};
    for (size_t i = 0; i < count; i++)
        candidates[i].key =
            note_meaning(&clashes, *candidates[i].name, strlen(*candidates[i].name),
                         function_is_kernel(profile, candidates[i].function) ? "kernel" : "user");
    for (size_t i = 0; i < count; i++)
        if (is_clash(&clashes, candidates[i].key) && function_is_kernel(profile, candidates[i].function)) {
            SCOPED(free_memory) char *name = text_format("%s" KERNEL_SUFFIX, *candidates[i].name);
            *candidates[i].name = intern_text(texts, name);
        }
}

const char **choose_names(const struct profile *profile, const struct filters *filters,
                          struct intern_table *texts)
{
    const char **names = (const char **)allocate(profile->function_count, sizeof *names);
    for (uint32_t id = 0; id < profile->function_count; id++)
        names[id] = filters->full_names ? profile->functions[id].full_name : profile->functions[id].name;

    size_t count = 0;
    SCOPED(free_memory)
    struct candidate *candidates = list_candidates(profile, filters->no_inlines, names, &count);
    if (!filters->full_names)
        tell_overloads_apart(candidates, count, texts);
    tell_files_apart(candidates, count, texts);
    if (profile_has_kernel(profile))
        tell_kernel_apart(profile, candidates, count, texts);
    return names;
}
