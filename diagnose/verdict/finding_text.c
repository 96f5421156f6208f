#include "diagnose/verdict/finding_text.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"

enum { RANGES_NAMED = 4, PLACES_DESCRIBED = 3 };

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
        threads[i]->is_in_finding = true;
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
        finding_detail(finding, context_format(context, "%s%s%s%s", lead, place, thread->callers ? " < " : "",
                                               thread->callers ?: ""));
}

void finding_add_titles(struct dump_context *context, struct finding *finding,
                        struct dump_thread *const *threads, size_t count)
{
    SCOPED(grouping_clear) struct grouping titles = {0};
    for (size_t i = 0; i < count; i++)
        if (threads[i]->title)
            grouping_add(&titles, &threads[i]->title, sizeof threads[i]->title, threads[i]);
    if (titles.count == 0)
        return;
    grouping_sort_by_size(&titles);
    const char *title = titles.groups->threads[0]->title;
    finding_detail(finding, titles.count == 1 ? context_format(context, "  title: %s", title)
                                              : context_format(context, "  titles: %s, and %zu more", title,
                                                               titles.count - 1));
}

void finding_describe(struct dump_context *context, struct finding *finding,
                      struct dump_thread *const *threads, size_t count)
{
    const struct dump_thread *first = threads[0];
    finding_detail(finding, context_format(context, "%s %s", describe_threads(context, threads, count),
                                           describe_activity(context, first, count > 1)));
    finding_locate(context, finding, "  ", first);
    finding_add_titles(context, finding, threads, count);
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
