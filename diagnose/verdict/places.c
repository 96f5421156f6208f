#include "diagnose/verdict/places.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/interpreter_frames.h"
#include "diagnose/wait_internals.h"
#include "runtime/go/go.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"

#include <string.h>

enum { FRAMES_SEARCHED = 40, NEAR_CALLERS = 4 };

struct stack_place {
    const char *text; /* or NULL */
    size_t level;     /* of the outermost frame that it names */
};

/* Code of the language's runtime, or of a libc that is linked statically. */
static bool is_runtime_place(const struct symbol_place *place)
{
    const char *name = place->function.name;
    if (is_runtime_name(name) || strcmp(name, SIGNAL_FRAME_NAME) == 0)
        return true;
    return place->file ? is_runtime_source(place->file) : *name == '_' || is_thread_library_function(name);
}

const char *format_place(struct dump_context *context, const struct symbol_place *place)
{
    if (!place->file || !place->line)
        return context_format(context, "%s", place->function.name);
    return context_format(context, "%s at %s:%u", place->function.name, path_base_name(place->file),
                          place->line);
}

/* The innermost of the frame's inlined calls that is not the runtime's, or NULL. Lasts until the next lookup.
 */
static const struct symbol_place *own_place(const struct session *session, struct frame frame,
                                            struct symbol_place *brief)
{
    const struct session_module *module = &session->modules[frame.module];
    if (is_runtime_module(module->path))
        return NULL;
    struct symbol_answer answer = lookup_briefly(session, frame, false, brief);
    for (size_t i = 0; i < answer.place_count; i++)
        if (!is_runtime_place(&answer.places[i]) &&
            (frame.kind != FRAME_GO || go_is_own_place(&answer.places[i])))
            return &answer.places[i];
    return NULL;
}

/* A function without a line is probably a static library's, so with `prefers_line` a caller in the same
 * module that has one takes its place. A function without a name is shown together with the nearest caller
 * that has one. */
static struct stack_place find_place(struct dump_context *context, const struct frame *frames, size_t depth,
                                     bool prefers_line)
{
    const struct session *session = context->diagnosis->session;
    struct stack_place found = {0};
    bool named = false;
    for (size_t i = 0; i < depth && !(named && frames[i].module != frames[i - 1].module); i++) {
        struct symbol_place brief;
        const struct symbol_place *place = own_place(session, frames[i], &brief);
        if (!place || (found.text && (!place->function.named || (named && !place->file))))
            continue;
        const char *here = format_place(context, place);
        found.text = found.text && !named ? context_format(context, "%s, under %s", found.text, here)
                                          : context_format(context, "in %s", here);
        found.level = i;
        named = place->function.named;
        if (place->file || (named && !prefers_line))
            break;
    }
    struct symbols *innermost = session->modules[frames[0].module].symbols;
    if (!found.text)
        found.text = context_format(context, "in %s",
                                    format_place(context, symbols_lookup_frame(innermost, frames[0]).places));
    return found;
}

/* The innermost Python or Java line of the user's own, or else of a library. */
static struct stack_place find_script_place(struct dump_context *context, const struct frame *frames,
                                            size_t depth)
{
    const struct symbol_place *found = NULL;
    size_t level = 0;
    for (size_t i = 0; i < depth && (!found || is_runtime_place(found)); i++) {
        const struct session_module *module = &context->diagnosis->session->modules[frames[i].module];
        const struct symbol_place *place =
            module_is_listed(module->kind) ? symbols_lookup_frame(module->symbols, frames[i]).places : NULL;
        if (place && place->file && *place->file && (!found || !is_runtime_place(place))) {
            found = place;
            level = i;
        }
    }
    if (!found)
        return (struct stack_place){0};
    struct symbol_place shown = *found;
    shown.function.name = context_format(
        context, "%.*s", (int)python_name_length(found->function.name, found->file), found->function.name);
    return (struct stack_place){context_format(context, "in %s", format_place(context, &shown)), level};
}

static struct stack_place locate(struct dump_context *context, const struct frame *frames, size_t depth)
{
    struct stack_place place = find_script_place(context, frames, depth);
    if (place.text || depth == 0)
        return place;
    depth = MIN(depth, FRAMES_SEARCHED);
    uint64_t stack[FRAMES_SEARCHED][2] = {{0}};
    for (size_t i = 0; i < depth; i++) {
        stack[i][0] = (uint64_t)frames[i].version << 32 | frames[i].module;
        stack[i][1] = frames[i].address;
    }
    struct cache_key key = {"place", (uintptr_t)context_keep(context, stack, depth * sizeof *stack), 0};
    const struct stack_place *known = cache_find(context, key);
    if (known)
        return *known;
    place = find_place(context, frames, depth, true);
    cache_store(context, key, &place, sizeof place);
    return place;
}

const char *describe_place(struct dump_context *context, const struct frame *frames, size_t depth)
{
    return locate(context, frames, depth).text;
}

const char *describe_work(struct dump_context *context, const struct frame *frames, size_t depth)
{
    const char *in_script = find_script_place(context, frames, depth).text;
    if (in_script)
        return in_script;
    struct stack_place function = find_place(context, frames, MIN(depth, FRAMES_SEARCHED), false);
    struct stack_place line = locate(context, frames, depth);
    if (line.level == function.level || line.level > function.level + NEAR_CALLERS)
        return function.text;
    return context_format(context, "%s, under %s", function.text, line.text + strlen("in "));
}

/* NULL for a function without a name, and for one of the language's runtime. Native code costs no look into
 * its debug information. */
static const char *caller_name(struct dump_context *context, struct frame frame)
{
    const struct session_module *module = &context->diagnosis->session->modules[frame.module];
    if (is_runtime_module(module->path))
        return NULL;
    struct symbol_place place = {0};
    if (frame.kind == FRAME_NATIVE && !module_is_listed(module->kind)) {
        place.function.name = symbols_function_name(module->symbols, frame.address);
        place.function.named = place.function.name != NULL;
    } else {
        place = *symbols_lookup_frame(module->symbols, frame).places;
    }
    return place.function.named && !is_runtime_place(&place)
               ? context_format(context, "%s", place.function.name)
               : NULL;
}

void list_callers(struct dump_context *context, const struct dump_thread *thread,
                  struct wait_callers *callers)
{
    SCOPED(free_memory)
    bool *hidden = session_interpreter_frames(context->diagnosis->session, thread->frames, thread->depth);
    for (size_t i = locate(context, thread->frames, thread->depth).level + 1; i < thread->depth; i++) {
        const char *name = hidden && hidden[i] ? NULL : caller_name(context, thread->frames[i]);
        if (name)
            wait_callers_add(callers, name);
    }
}
