#include "diagnose/verdict/finding_text.h"
#include "diagnose/interpreter_frames.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"
#include "diagnose/wait_internals.h"
#include "runtime/go/go.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"

#include <string.h>

enum { RANGES_NAMED = 4, PLACES_DESCRIBED = 3, FRAMES_SEARCHED = 40 };

struct finding *finding_add(struct dump_context *context, enum finding_kind kind, const char *headline)
{
    struct finding *finding = APPEND(context->diagnosis->findings, context->diagnosis->finding_count);
    *finding = (struct finding){.kind = kind, .headline = headline};
    return finding;
}

void finding_detail(struct finding *finding, const char *line)
{
    *APPEND(finding->details, finding->detail_count) = line;
}

void finding_involve(struct finding *finding, struct dump_thread *const *threads, size_t count,
                     enum role role)
{
    for (size_t i = 0; i < count; i++) {
        *APPEND(finding->tids, finding->tid_count) = threads[i]->tid;
        threads[i]->role = MIN(threads[i]->role, role);
    }
}

void finding_locate(struct dump_context *context, struct finding *finding, const char *lead,
                    const struct dump_thread *thread)
{
    const char *place = thread->is_target
                            ? describe_place(context, thread->frames, thread->depth)
                            : context_format(context, "%soutside this dump; add -p %d for its stack",
                                             thread->wait.python_place ?: "", thread->pid);
    if (place)
        finding_detail(finding, context_format(context, "%s%s", lead, place));
}

void finding_describe(struct dump_context *context, struct finding *finding,
                      struct dump_thread *const *threads, size_t count)
{
    const struct dump_thread *first = threads[0];
    finding_detail(finding, context_format(context, "%s %s", describe_threads(context, threads, count),
                                           describe_activity(context, first, count > 1)));
    finding_locate(context, finding, "  ", first);
}

void finding_describe_all(struct dump_context *context, struct finding *finding,
                          const struct thread_group *group)
{
    SCOPED(grouping_clear) struct grouping alike = {0};
    for (size_t i = 0; i < group->count; i++) {
        struct dump_thread *thread = group->threads[i];
        const char *key[] = {thread->wait.text, describe_place(context, thread->frames, thread->depth)};
        grouping_add(&alike, key, sizeof key, thread);
    }
    size_t left = group->count;
    for (size_t i = 0; i < MIN(alike.count, PLACES_DESCRIBED); i++) {
        finding_describe(context, finding, alike.groups[i].threads, alike.groups[i].count);
        left -= alike.groups[i].count;
    }
    if (left)
        finding_detail(finding, context_format(context, "and %zu more", left));
}

const char *describe_process(struct dump_context *context, pid_t pid)
{
    return context_format(context, "process %s", describe_processes(context, &pid, 1));
}

const char *describe_threads(struct dump_context *context, struct dump_thread *const *threads, size_t count)
{
    if (count > 1) {
        SCOPED(free_memory) char *ids = thread_id_ranges(threads, count, RANGES_NAMED);
        return context_format(context, "%zu threads (%s)", count, ids);
    }
    const struct dump_thread *thread = threads[0];
    const char *text =
        context_format(context, *thread->name ? "thread %d (%s)" : "thread %d%s", thread->tid, thread->name);
    bool is_obvious =
        thread->tid == thread->pid || (thread->is_target && context->diagnosis->session->process_count <= 1);
    return is_obvious ? text : context_format(context, "%s of process %d", text, thread->pid);
}

const char *describe_activity(struct dump_context *context, const struct dump_thread *thread, bool several)
{
    const struct wait *wait = &thread->wait;
    const char *is = several ? "are" : "is";
    if (thread->activity == ACTIVITY_UNKNOWN)
        return "could not be looked at";
    if (wait->kind == WAIT_NONE)
        return context_format(context, "%s %s", is, state_description(thread->state));
    if (wait->has_ended)
        return "has just taken the GIL";
    const char *waiting = context_format(context, "%s %s", wait_preposition(wait), wait->text);
    if (thread->moved && !several)
        return context_format(context, "was waiting %s, and has run since", waiting);
    if (thread->activity != ACTIVITY_BLOCKED)
        return context_format(context, "%s %s, waiting %s", is, state_description(thread->state), waiting);
    return context_format(context, "%s %s", several ? "wait" : "waits", waiting);
}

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

/* A function without a line is probably a static library's, so a caller in the same module that has one is
 * preferred. A function without a name is shown together with the nearest caller that has one. */
static const char *find_place(struct dump_context *context, const struct frame *frames, size_t depth)
{
    const struct session *session = context->diagnosis->session;
    const char *text = NULL;
    bool named = false;
    for (size_t i = 0; i < depth && !(named && frames[i].module != frames[i - 1].module); i++) {
        struct symbol_place brief;
        const struct symbol_place *place = own_place(session, frames[i], &brief);
        if (!place || (text && (!place->function.named || (named && !place->file))))
            continue;
        const char *here = format_place(context, place);
        text = text && !named ? context_format(context, "%s, under %s", text, here)
                              : context_format(context, "in %s", here);
        named = place->function.named;
        if (place->file)
            break;
    }
    struct symbols *innermost = session->modules[frames[0].module].symbols;
    return text
               ?: context_format(context, "in %s",
                                 format_place(context, symbols_lookup_frame(innermost, frames[0]).places));
}

/* The innermost Python or Java line of the user's own, or else of a library; or NULL. */
static const char *find_script_place(struct dump_context *context, const struct frame *frames, size_t depth)
{
    const struct symbol_place *found = NULL;
    for (size_t i = 0; i < depth && (!found || is_runtime_place(found)); i++) {
        const struct session_module *module = &context->diagnosis->session->modules[frames[i].module];
        const struct symbol_place *place =
            module_is_listed(module->kind) ? symbols_lookup_frame(module->symbols, frames[i]).places : NULL;
        if (place && place->file && *place->file && (!found || !is_runtime_place(place)))
            found = place;
    }
    if (!found)
        return NULL;
    struct symbol_place shown = *found;
    shown.function.name = context_format(
        context, "%.*s", (int)python_name_length(found->function.name, found->file), found->function.name);
    return context_format(context, "in %s", format_place(context, &shown));
}

const char *describe_place(struct dump_context *context, const struct frame *frames, size_t depth)
{
    if (depth == 0)
        return NULL;
    const char *in_script = find_script_place(context, frames, depth);
    if (in_script)
        return in_script;
    depth = MIN(depth, FRAMES_SEARCHED);
    uint64_t stack[FRAMES_SEARCHED][2] = {{0}};
    for (size_t i = 0; i < depth; i++) {
        stack[i][0] = (uint64_t)frames[i].version << 32 | frames[i].module;
        stack[i][1] = frames[i].address;
    }
    struct cache_key key = {"place", (uintptr_t)context_keep(context, stack, depth * sizeof *stack), 0};
    const char *place = cache_find(context, key);
    if (place)
        return place;
    place = find_place(context, frames, depth);
    return cache_store(context, key, place, strlen(place));
}
