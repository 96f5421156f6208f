#include "diagnose/verdict/cycle_text.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"

#include <string.h>

enum { MEMBERS_DESCRIBED = 12 };

struct thread_group threads_among(const struct diagnosis *diagnosis, const uint32_t *nodes, size_t count)
{
    struct thread_group list = {0};
    for (size_t i = 0; i < count; i++)
        if (nodes[i] < diagnosis->thread_count)
            thread_group_add(&list, diagnosis->threads[nodes[i]]);
    return list;
}

static const char *headline(struct dump_context *context, const struct thread_group *members,
                            enum finding_kind kind)
{
    SCOPED(intern_clear) struct intern_table pids = {0};
    for (size_t i = 0; i < members->count; i++)
        intern(&pids, &members->threads[i]->pid, sizeof(pid_t), NULL);
    const char *process = describe_process(context, members->threads[0]->pid), *who;
    if (members->count == 1)
        who = context_format(context, "a thread of %s waits for itself", process);
    else if (pids.count == 1)
        who = context_format(context, "%zu threads of %s wait for each other", members->count, process);
    else
        who = context_format(context, "%u processes wait for each other", pids.count);
    if (kind == FINDING_DEADLOCK)
        return context_format(context, "Deadlock: %s", who);
    if (kind == FINDING_TIMED_CYCLE)
        return context_format(context, "Timed cycle: %s, until a timeout breaks the cycle", who);
    return context_format(context, "Cycle: %s; another thread or a signal could still break it", who);
}

void report_behind(struct dump_context *context, struct finding *finding, const uint32_t *nodes, size_t count)
{
    SCOPED(thread_group_clear) struct thread_group behind = {0};
    for (size_t i = 0; i < count; i++) {
        struct dump_thread *thread =
            nodes[i] < context->diagnosis->thread_count ? context->diagnosis->threads[nodes[i]] : NULL;
        if (thread && thread->role == ROLE_NONE) {
            thread->role = ROLE_BEHIND;
            thread_group_add(&behind, thread);
        }
    }
    if (behind.count == 0)
        return;
    thread_group_sort(&behind);
    finding_detail(finding,
                   context_format(context, "stuck behind %s: %s", finding->tid_count > 1 ? "them" : "it",
                                  describe_threads(context, behind.threads, behind.count)));
}

static void add_causes(struct dump_context *context, struct finding *finding,
                       const struct thread_group *members)
{
    bool has_socket = false;
    for (size_t i = 0; i < members->count; i++) {
        const struct wait *wait = &members->threads[i]->wait;
        has_socket |= wait->on_socket;
        if (wait->signal)
            finding_detail(
                finding,
                context_format(context, "the handler of signal %d (%s) could raise an exception in thread %d",
                               wait->signal, strsignal(wait->signal), members->threads[i]->tid));
        const struct wait *reader = &members->threads[(i + 1) % members->count]->wait;
        if (wait->kind == WAIT_WRITE && !wait->on_socket && reader->kind == WAIT_CHILD && reader->python_call)
            finding_detail(finding, context_format(context, "the pipe is full, and %s does not read it",
                                                   reader->python_call));
    }
    if (has_socket)
        finding_detail(finding,
                       "a timeout set on the socket, which cannot be seen from outside, would break it");
}

void report_cycle(struct dump_context *context, const struct cycle *cycle, enum finding_kind kind)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(thread_group_clear)
    struct thread_group members = threads_among(diagnosis, cycle->members, cycle->member_count);
    struct finding *finding = finding_add(context, kind, headline(context, &members, kind));
    finding->proven = kind == FINDING_DEADLOCK;
    finding_involve(finding, members.threads, members.count,
                    finding->proven ? ROLE_DEADLOCKED : ROLE_IN_CYCLE);
    for (size_t i = 0; i < MIN(members.count, MEMBERS_DESCRIBED); i++)
        finding_describe(context, finding, &members.threads[i], 1);
    if (members.count > MEMBERS_DESCRIBED)
        finding_detail(finding, context_format(context, "and %zu more", members.count - MEMBERS_DESCRIBED));
    add_causes(context, finding, &members);
    if (kind != FINDING_POSSIBLE_CYCLE)
        report_behind(context, finding, cycle->behind, cycle->behind_count);
}
