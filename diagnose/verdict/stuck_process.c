#include "diagnose/verdict/stuck_process.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/waits.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/cycle_text.h"
#include "diagnose/verdict/finding_text.h"
#include "diagnose/verdict/findings.h"
#include "diagnose/waits/signals.h"

#include <string.h>

static int compare_locks_first(const void *left, const void *right)
{
    const struct dump_thread *a = *(struct dump_thread *const *)left,
                             *b = *(struct dump_thread *const *)right;
    return COMPARE(b->state == STATE_LOCK, a->state == STATE_LOCK)
               ?: COMPARE(b->wait.needs_own_thread, a->wait.needs_own_thread) ?: COMPARE(a->tid, b->tid);
}

const struct dump_thread *thread_without_holder(const struct diagnosis *diagnosis, const struct cycle *cycle)
{
    for (const uint32_t *node = cycle->members; node < cycle->members + cycle->member_count; node++)
        if (*node < diagnosis->thread_count && diagnosis->threads[*node]->wait.needs_own_thread)
            return diagnosis->threads[*node];
    return NULL;
}

/* Handlers set events and fill queues, and `Event().wait()` is how Python's main thread idles until Ctrl-C.
 * Few programs idle on a lock. */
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

int find_releasing_signal(struct dump_context *context, const struct cycle *cycle)
{
    SCOPED(thread_group_clear)
    struct thread_group reach = threads_among(context->diagnosis, cycle->reach, cycle->reach_count);
    int signal = 0;
    pid_t asked = 0;
    for (size_t i = 0; i < reach.count && !signal; i++) {
        const struct dump_thread *thread = reach.threads[i];
        if (!thread->wait.needs_own_thread || thread->pid == asked)
            continue;
        asked = runs_python(context, thread) ? thread->pid : 0;
        signal =
            asked ? python_signal_with_function(context, thread) : native_releasing_signal(context, thread);
    }
    return signal;
}

/* Without a stack, only its mask shows that a thread may be in a handler. */
static bool may_be_in_handler(struct dump_context *context, const struct dump_thread *thread)
{
    return thread->depth == 0 && signals_handled_by(context, thread) != handled_signals(context, thread->pid);
}

/* The C library releases its own locks before it returns. So unless the thread has entered it a second time,
 * their holder is gone. */
static bool is_left_by_fork(struct dump_context *context, const struct dump_thread *thread)
{
    return thread->wait.kind == WAIT_LIBC_LOCK && thread->wait.may_be_inherited &&
           !describe_reentry(context, thread) && !may_be_in_handler(context, thread);
}

static void add_cause(struct dump_context *context, struct finding *finding, const struct dump_thread *thread)
{
    const struct wait *wait = &thread->wait;
    const char *reentry = describe_reentry(context, thread);
    if (reentry)
        finding_detail(finding, reentry);
    else if (wait->may_be_inherited)
        finding_detail(
            finding,
            "the process was forked, and a lock that another thread held at that moment stays locked in it");
    if (wait->readers && dump_process_get(context, thread->pid)->thread_count == 1)
        finding_detail(finding, wait->may_be_inherited
                                    ? "or else the thread holds the read side itself"
                                    : "it is the only thread, so it holds the read side itself, unless a "
                                      "reader has exited");
}

static struct finding *add_finding(struct dump_context *context, pid_t pid, const struct dump_thread *first,
                                   int releasing)
{
    const char *seen = context_format(context, "no thread of %s is left to", describe_process(context, pid));
    const char *deed = first->state == STATE_LOCK ? "release a lock" : "end a wait";
    if (releasing)
        return finding_add(
            context, FINDING_POSSIBLE_CYCLE,
            context_format(context, "Cycle: %s %s; a signal's handler could still do it", seen, deed));
    if (first->pid == pid && is_left_by_fork(context, first))
        return finding_add(context, FINDING_ABANDONED_LOCK,
                           context_format(context, "Abandoned lock: %s release %s", seen, first->wait.lock));
    return finding_add(context, FINDING_DEADLOCK, context_format(context, "Deadlock: %s %s", seen, deed));
}

/* The cycle has a wait without a known holder, so its order means nothing. What is proved is that all the
 * process's threads wait. */
void report_stuck_process(struct dump_context *context, const struct cycle *cycle)
{
    static const enum role roles[] = {[FINDING_DEADLOCK] = ROLE_DEADLOCKED,
                                      [FINDING_ABANDONED_LOCK] = ROLE_ABANDONED,
                                      [FINDING_POSSIBLE_CYCLE] = ROLE_IN_CYCLE};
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
    if (seems_idle(&all, python_handled_signal(context, member) != 0)) {
        dump_process_get(context, member->pid)->awaits_signal = true;
        return;
    }
    int releasing = find_releasing_signal(context, cycle);
    sort(all.threads, all.count, sizeof(struct dump_thread *), compare_locks_first);
    struct finding *finding = add_finding(context, member->pid, all.threads[0], releasing);
    finding->proven = !releasing;
    finding_involve(finding, all.threads, all.count, roles[finding->kind]);
    finding_describe_all(context, finding, &all);
    add_cause(context, finding, all.threads[0]);
    if (releasing)
        finding_detail(finding,
                       context_format(context,
                                      "the handler of signal %d (%s) would still run, if that were sent",
                                      releasing, strsignal(releasing)));
    else
        report_behind(context, finding, cycle->behind, cycle->behind_count);
}
