#include "diagnose/verdict/words.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "diagnose/groups.h"
#include "symbols/runtime_code.h"

#include <string.h>

enum { RANGES_NAMED = 4, PLACES_DESCRIBED = 3, FRAMES_SEARCHED = 40 };

struct finding *finding_add(struct inquiry *inquiry, enum finding_kind kind, const char *headline)
{
    struct finding *finding = APPEND(inquiry->diagnosis->findings, inquiry->diagnosis->finding_count);
    *finding = (struct finding){.kind = kind, .headline = headline};
    return finding;
}

void finding_detail(struct finding *finding, const char *line)
{
    *APPEND(finding->details, finding->detail_count) = line;
}

void finding_involve(struct finding *finding, struct examined_thread *const *threads, size_t count,
                     enum role role)
{
    for (size_t i = 0; i < count; i++) {
        *APPEND(finding->tids, finding->tid_count) = threads[i]->tid;
        threads[i]->role = MIN(threads[i]->role, role);
    }
}

void finding_locate(struct inquiry *inquiry, struct finding *finding, const char *lead,
                    const struct examined_thread *thread)
{
    const char *place =
        thread->is_target ? words_for_place(inquiry, thread->frames, thread->depth)
                          : inquiry_text(inquiry, "outside this dump; add -p %d for its stack", thread->pid);
    if (place)
        finding_detail(finding, inquiry_text(inquiry, "%s%s", lead, place));
}

void finding_describe(struct inquiry *inquiry, struct finding *finding,
                      struct examined_thread *const *threads, size_t count)
{
    const struct examined_thread *first = threads[0];
    finding_detail(finding, inquiry_text(inquiry, "%s %s", words_for_threads(inquiry, threads, count),
                                         words_for_doing(inquiry, first, count > 1)));
    finding_locate(inquiry, finding, "  ", first);
}

void finding_describe_all(struct inquiry *inquiry, struct finding *finding, const struct thread_group *group)
{
    SCOPED(grouping_clear) struct grouping alike = {0};
    for (size_t i = 0; i < group->count; i++) {
        struct examined_thread *thread = group->threads[i];
        const char *key[] = {thread->wait.words, words_for_place(inquiry, thread->frames, thread->depth)};
        grouping_add(&alike, key, sizeof key, thread);
    }
    size_t left = group->count;
    for (size_t i = 0; i < MIN(alike.count, PLACES_DESCRIBED); i++) {
        finding_describe(inquiry, finding, alike.groups[i].threads, alike.groups[i].count);
        left -= alike.groups[i].count;
    }
    if (left)
        finding_detail(finding, inquiry_text(inquiry, "and %zu more", left));
}

const char *words_for_process(struct inquiry *inquiry, pid_t pid)
{
    return inquiry_text(inquiry, "process %s", inquiry_name_processes(inquiry, &pid, 1));
}

char *thread_id_ranges(struct examined_thread *const *threads, size_t count, size_t most_ranges)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    size_t first = 0;
    for (size_t ranges = 0, last; first < count && ranges < most_ranges; ranges++, first = last + 1) {
        for (last = first; last + 1 < count && threads[last + 1]->tid == threads[last]->tid + 1;)
            last++;
        fprintf(out, "%s%d", first ? ", " : "", threads[first]->tid);
        if (last > first)
            fprintf(out, "%s%d", last == first + 1 ? ", " : "-", threads[last]->tid);
    }
    fputs(first < count ? ", ..." : "", out);
    return text_stream_close(&text);
}

const char *words_for_threads(struct inquiry *inquiry, struct examined_thread *const *threads, size_t count)
{
    if (count > 1) {
        SCOPED(free_memory) char *ids = thread_id_ranges(threads, count, RANGES_NAMED);
        return inquiry_text(inquiry, "%zu threads (%s)", count, ids);
    }
    const struct examined_thread *thread = threads[0];
    const char *words = inquiry_text(inquiry, "thread %d (%s)", thread->tid, thread->name);
    bool is_obvious =
        thread->tid == thread->pid || (thread->is_target && inquiry->diagnosis->session->process_count <= 1);
    return is_obvious ? words : inquiry_text(inquiry, "%s of process %d", words, thread->pid);
}

const char *words_for_doing(struct inquiry *inquiry, const struct examined_thread *thread, bool several)
{
    const struct wait *wait = &thread->wait;
    const char *is = several ? "are" : "is";
    if (thread->activity == ACTIVITY_UNKNOWN)
        return "could not be looked at";
    if (wait->kind == WAIT_NONE)
        return inquiry_text(inquiry, "%s %s", is, state_words(thread->state));
    const char *waiting = inquiry_text(inquiry, "%s %s", wait_kind_preposition(wait->kind), wait->words);
    if (thread->moved && !several)
        return inquiry_text(inquiry, "was waiting %s, and has run since", waiting);
    if (thread->activity != ACTIVITY_BLOCKED)
        return inquiry_text(inquiry, "%s %s, waiting %s", is, state_words(thread->state), waiting);
    return inquiry_text(inquiry, "%s %s", several ? "wait" : "waits", waiting);
}

/* Also libc, where it is linked statically. */
static bool is_runtime_place(const struct symbol_place *place)
{
    const char *name = place->function.name;
    if (is_runtime_name(name))
        return true;
    return place->file ? is_runtime_source(place->file) : *name == '_' || text_starts_with(name, "pthread_");
}

static const char *spell_place(struct inquiry *inquiry, const struct symbol_place *place)
{
    if (!place->file || !place->line)
        return inquiry_text(inquiry, "%s", place->function.name);
    return inquiry_text(inquiry, "%s at %s:%u", place->function.name, path_base_name(place->file),
                        place->line);
}

/* The innermost of the frame's inlined calls that is not the runtime's, or NULL. Lasts until the next lookup.
 */
static const struct symbol_place *own_place(const struct session *session, struct frame frame)
{
    const struct session_module *module = &session->modules[frame.module];
    if (is_runtime_module(module->path))
        return NULL;
    struct symbol_answer answer = symbols_lookup(module->symbols, frame.address);
    for (size_t i = 0; i < answer.place_count; i++)
        if (!is_runtime_place(&answer.places[i]))
            return &answer.places[i];
    return NULL;
}

/* Within one module, a function without a line gives way to a caller that has one: it is a static library's.
 * One without a name is told with the nearest caller that has one. */
static const char *find_place(struct inquiry *inquiry, const struct frame *frames, size_t depth)
{
    const struct session *session = inquiry->diagnosis->session;
    const char *words = NULL;
    bool named = false;
    for (size_t i = 0; i < depth && !(named && frames[i].module != frames[i - 1].module); i++) {
        const struct symbol_place *place = own_place(session, frames[i]);
        if (!place || (words && (!place->function.named || (named && !place->file))))
            continue;
        const char *here = spell_place(inquiry, place);
        words = words && !named ? inquiry_text(inquiry, "%s, under %s", words, here)
                                : inquiry_text(inquiry, "in %s", here);
        named = place->function.named;
        if (place->file)
            break;
    }
    struct symbols *innermost = session->modules[frames[0].module].symbols;
    return words
               ?: inquiry_text(inquiry, "in %s",
                               spell_place(inquiry, symbols_lookup(innermost, frames[0].address).places));
}

const char *words_for_place(struct inquiry *inquiry, const struct frame *frames, size_t depth)
{
    if (depth == 0)
        return NULL;
    depth = MIN(depth, FRAMES_SEARCHED);
    uint64_t key[FRAMES_SEARCHED][2];
    for (size_t i = 0; i < depth; i++) {
        key[i][0] = frames[i].module;
        key[i][1] = frames[i].address;
    }
    struct question question = {"place", (uintptr_t)inquiry_keep(inquiry, key, depth * sizeof *key), 0};
    const char *place = inquiry_recall(inquiry, question);
    if (place)
        return place;
    place = find_place(inquiry, frames, depth);
    return inquiry_remember(inquiry, question, place, strlen(place));
}
