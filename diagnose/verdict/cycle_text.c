#include "diagnose/verdict/cycle_text.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/waits.h"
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

static void report_behind(struct dump_context *context, struct finding *finding, const uint32_t *nodes,
                          size_t count)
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

static int compare_locks_first(const void *left, const void *right)
{
    const struct dump_thread *a = *(struct dump_thread *const *)left,
                             *b = *(struct dump_thread *const *)right;
    return COMPARE(b->state == STATE_LOCK, a->state == STATE_LOCK) ?: COMPARE(a->tid, b->tid);
}

const struct dump_thread *thread_without_holder(const struct diagnosis *diagnosis, const struct cycle *cycle)
{
    for (const uint32_t *node = cycle->members; node < cycle->members + cycle->member_count; node++)
        if (*node < diagnosis->thread_count && diagnosis->threads[*node]->wait.needs_own_thread)
            return diagnosis->threads[*node];
    return NULL;
}

/* Handlers set events and fill queues, and `Event().wait()` is how a main thread idles until Ctrl-C. Few
 * programs idle on a Lock. */
static bool seems_idle(const struct thread_group *threads, bool has_handler)
{
    bool awaits_lock = false, main_awaits_event = false;
    for (size_t i = 0; i < threads->count; i++) {
        const struct dump_thread *thread = threads->threads[i];
        if (thread->state == STATE_LOCK && thread->wait.needs_own_thread)
            return false;
        awaits_lock |= thread->state == STATE_LOCK;
        main_awaits_event |=
            thread->tid == thread->pid && strcmp(thread->wait.python_call ?: "", "Event.wait") == 0;
    }
    return has_handler || (main_awaits_event && !awaits_lock);
}

/* A handler may release a lock that has no holder, or end any such wait. Gives its signal, or 0. */
static int find_releasing_signal(struct dump_context *context, const struct thread_group *threads)
{
    int signal = 0;
    pid_t asked = 0;
    for (size_t i = 0; i < threads->count && !signal; i++) {
        const struct dump_thread *thread = threads->threads[i];
        if (thread->wait.needs_own_thread && thread->pid != asked) {
            signal = python_signal_with_function(context, thread);
            asked = thread->pid;
        }
    }
    return signal;
}

/* The cycle has a wait without a known holder, so its order means nothing. What is proved is that all the
 * process's threads wait. */
void report_stuck_process(struct dump_context *context, const struct cycle *cycle)
{
    const struct dump_thread *member = thread_without_holder(context->diagnosis, cycle);
    SCOPED(thread_group_clear)
    struct thread_group reach = threads_among(context->diagnosis, cycle->reach, cycle->reach_count);
    SCOPED(thread_group_clear) struct thread_group all = {0};
    bool awaits_lock = false;
    for (size_t i = 0; i < reach.count; i++) {
        if (reach.threads[i]->role != ROLE_NONE)
            continue;
        thread_group_add(&all, reach.threads[i]);
        awaits_lock |= reach.threads[i]->state == STATE_LOCK;
    }
    /* Another finding has the cause. */
    if (all.count < reach.count && !awaits_lock)
        return;
    pid_t pid = member->pid;
    if (seems_idle(&all, python_handled_signal(context, member) != 0)) {
        dump_process_get(context, pid)->awaits_signal = true;
        return;
    }
    int releasing = find_releasing_signal(context, &all);
    sort(all.threads, all.count, sizeof(struct dump_thread *), compare_locks_first);
    const char *seen =
        context_format(context, "no thread of %s is left to %s", describe_process(context, pid),
                       all.threads[0]->state == STATE_LOCK ? "release a lock" : "end a wait");
    struct finding *finding =
        releasing
            ? finding_add(context, FINDING_POSSIBLE_CYCLE,
                          context_format(context, "Cycle: %s; a signal's handler could still do it", seen))
            : finding_add(context, FINDING_DEADLOCK, context_format(context, "Deadlock: %s", seen));
    finding->proven = !releasing;
    finding_involve(finding, all.threads, all.count, releasing ? ROLE_IN_CYCLE : ROLE_DEADLOCKED);
    finding_describe_all(context, finding, &all);
    if (all.threads[0]->wait.may_be_inherited)
        finding_detail(
            finding,
            "the process was forked, and a lock that another thread held at that moment stays locked in it");
    if (releasing)
        finding_detail(finding,
                       context_format(context,
                                      "the handler of signal %d (%s) would still run, if that were sent",
                                      releasing, strsignal(releasing)));
    else
        report_behind(context, finding, cycle->behind, cycle->behind_count);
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
