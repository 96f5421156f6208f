/* Where no cycle was found: what the threads that no finding explains are doing. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/confirm_waits.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"

enum { KINDS_NAMED = 3, GROUPS_DESCRIBED = 5 };

static size_t count_waits(const struct thread_group *group)
{
    SCOPED(intern_clear) struct intern_table waits = {0};
    for (size_t i = 0; i < group->count; i++) {
        const struct wait *wait = &group->threads[i]->wait;
        intern_text(&waits, wait->lock ?: wait->text ?: "");
    }
    return waits.count;
}

/* Of threads with one kind of wait: "3 threads wait on one semaphore". */
static const char *summarise_kind(struct dump_context *context, const struct thread_group *group)
{
    const struct dump_thread *first = group->threads[0];
    enum wait_kind kind = first->wait.kind;
    bool several = group->count > 1;
    if (kind == WAIT_NONE)
        return context_format(context, "%zu thread%s %s", group->count, several ? "s" : "",
                              describe_activity(context, first, several));
    const char *what = wait_kind_description(kind);
    size_t waits = count_waits(group);
    if (kind == WAIT_JOIN || kind == WAIT_CHILD)
        what = kind == WAIT_JOIN ? "another thread to end" : "a child process";
    else if ((!several && first->wait.lock) || kind == WAIT_GIL || kind == WAIT_SAFEPOINT ||
             wait_is_python_condition(&first->wait))
        what = first->wait.lock;
    else if (wait_kind_state(kind) == STATE_LOCK || wait_kind_state(kind) == STATE_CONDITION)
        what = waits == 1
                   ? context_format(context, "one %s", what)
                   : context_format(context, "%zu %s%s", waits, what, text_ends_with(what, "x") ? "es" : "s");
    else if (kind == WAIT_SIGNAL || kind == WAIT_SYSCALL || kind == WAIT_IO)
        what = first->wait.call && waits == 1 ? first->wait.call : "system calls";
    return context_format(context, "%zu %s %s %s", group->count, several ? "threads wait" : "thread waits",
                          wait_preposition(&first->wait), what);
}

static const char *describe_if_unusual(struct dump_context *context, const struct dump_thread *thread)
{
    return thread->is_unusual && thread->callers ? context_format(context, " under %s", thread->callers) : "";
}

static const char *summarise(struct dump_context *context, const struct grouping *kinds)
{
    const struct thread_group *only = kinds->groups;
    if (kinds->count == 1 && only->count == 1)
        return context_format(context, "; %s %s", describe_threads(context, only->threads, 1),
                              describe_activity(context, only->threads[0], false));
    const char *text = "";
    size_t others = 0;
    for (size_t i = 0; i < kinds->count; i++)
        if (i < KINDS_NAMED)
            text = context_format(context, "%s%s %s%s", text, i ? "," : ";",
                                  summarise_kind(context, &kinds->groups[i]),
                                  describe_if_unusual(context, kinds->groups[i].threads[0]));
        else
            others += kinds->groups[i].count;
    return others ? context_format(context, "%s, and %zu more", text, others) : text;
}

/* What the one thread at the other end of a pipe or socket, or of a wait for a child, is doing. */
static void describe_peer(struct dump_context *context, struct finding *finding,
                          const struct dump_thread *thread)
{
    const struct wait *wait = &thread->wait;
    const struct dump_process *peer =
        wait->peer_count == 1 ? dump_process_get(context, wait->peers[0]) : NULL;
    if (!peer || peer->thread_count != 1 || thread->moved)
        return;
    const struct dump_thread *other = context->diagnosis->threads[peer->threads[0]];
    if (!other->is_target && other->activity != ACTIVITY_UNKNOWN)
        finding_detail(finding, context_format(context, "  %s %s", describe_process(context, peer->pid),
                                               describe_activity(context, other, false)));
}

static void describe_group(struct dump_context *context, struct finding *finding,
                           const struct thread_group *group)
{
    const struct dump_thread *first = group->threads[0];
    if (is_idle_in_go(context->diagnosis->session, first))
        return;
    if (count_waits(group) == 1) {
        finding_describe(context, finding, group->threads, group->count);
        describe_peer(context, finding, first);
        return;
    }
    finding_detail(finding, summarise_kind(context, group));
    finding_locate(context, finding, "  ", first);
    finding_add_titles(context, finding, group->threads, group->count);
}

static bool has_unknown_holder(const struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->group_count; i++) {
        const struct dump_thread *thread = diagnosis->groups[i].threads[0];
        if (thread->role == ROLE_NONE && thread->state == STATE_LOCK && !thread->moved &&
            !thread->wait.owner_pid)
            return true;
    }
    return false;
}

void add_summary(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(grouping_clear) struct grouping kinds = {0};
    for (size_t i = 0; i < diagnosis->group_count; i++) {
        const struct thread_group *group = &diagnosis->groups[i];
        struct dump_thread *first = group->threads[0];
        uintptr_t key[] = {first->wait.kind, first->state,
                           wait_is_python_condition(&first->wait) ? (uintptr_t)first->wait.lock : 0,
                           first->is_unusual ? (uintptr_t)first->callers : 0};
        if (i < GROUPS_DESCRIBED && first->role == ROLE_NONE)
            check_for_movement(context, first);
        for (size_t member = 0; first->role == ROLE_NONE && member < group->count; member++)
            grouping_add(&kinds, key, sizeof key, group->threads[member]);
    }
    bool is_only_finding = diagnosis->finding_count == 0;
    struct finding *finding =
        finding_add(context, FINDING_SUMMARY,
                    context_format(context, "No cycle found%s%s", describe_hidden_locks(context),
                                   summarise(context, &kinds)));
    for (size_t i = 0; is_only_finding && i < MIN(diagnosis->group_count, GROUPS_DESCRIBED); i++)
        describe_group(context, finding, &diagnosis->groups[i]);
    /* For a single thread, the first line repeats the headline: drop it, and the indent of the rest. */
    if (is_only_finding && kinds.count == 1 && kinds.groups[0].count == 1)
        for (size_t i = 1, count = finding->detail_count--; i < count; i++)
            finding->details[i - 1] = finding->details[i] + 2;
    for (size_t i = 0; i < context->process_count; i++)
        if (context->processes[i]->awaits_signal)
            finding_detail(finding,
                           context_format(context, "no thread of %s is left to end a wait; only a signal can",
                                          describe_process(context, context->processes[i]->pid)));
    if (has_unknown_holder(diagnosis))
        finding_detail(
            finding,
            "not every lock names its holder, and a cycle through one that does not would go unnoticed");
}
