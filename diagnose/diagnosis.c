#include "diagnose/diagnosis.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text_stream.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/core_handlers.h"
#include "diagnose/python/tasks.h"
#include "diagnose/verdict/core_findings.h"
#include "diagnose/verdict/finding_text.h"
#include "diagnose/verdict/findings.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/forks.h"

enum { FINDINGS_OF_A_KIND = 3, SMALL_PROCESS_THREADS = 4 };

static const char *const finding_names[] = {
    [FINDING_SIGNAL] = "signal",
    [FINDING_CORE_GAP] = "core_gap",
    [FINDING_DEADLOCK] = "deadlock",
    [FINDING_ABANDONED_LOCK] = "abandoned_lock",
    [FINDING_STOPPED] = "stopped",
    [FINDING_SAFEPOINT] = "safepoint",
    [FINDING_TIMED_CYCLE] = "timed_cycle",
    [FINDING_POSSIBLE_CYCLE] = "possible_cycle",
    [FINDING_DISK] = "disk",
    [FINDING_QUEUE] = "queue",
    [FINDING_GO_LOCKS] = "go_locks",
    [FINDING_SPIN] = "spin",
    [FINDING_BUSY] = "busy",
    [FINDING_GOROUTINES] = "goroutines",
    [FINDING_SUMMARY] = "seen",
};

const char *finding_kind_name(enum finding_kind kind)
{
    return finding_names[kind];
}

static bool may_depend_on_others(const struct dump_thread *thread)
{
    enum wait_kind kind = thread->class.kind;
    /* What looks like a semaphore or a plain futex from its call may turn out to be a mutex or a join. */
    return wait_can_name_others(kind) || kind == WAIT_SEMAPHORE || kind == WAIT_FUTEX || kind == WAIT_GIL ||
           kind == WAIT_LIBC_LOCK || thread->class.python_lock || thread->class.java_wait;
}

static bool waits_without_timeout_for_own_thread(const struct dump_thread *thread)
{
    return waits_on_private_futex(thread) && thread->call.arguments[3] == 0;
}

/* One such thread is enough to keep a pool's waits out of any proof. */
static void find_free_threads(struct dump_context *context)
{
    for (size_t i = 0; i < context->diagnosis->thread_count; i++) {
        const struct dump_thread *thread = context->diagnosis->threads[i];
        if (!may_depend_on_others(thread) && !waits_without_timeout_for_own_thread(thread))
            dump_process_get(context, thread->pid)->has_free_thread = true;
    }
}

static bool is_worth_examining(struct dump_context *context, const struct dump_thread *thread,
                               bool proven_only)
{
    bool may_hang =
        may_depend_on_others(thread) || (waits_without_timeout_for_own_thread(thread) &&
                                         !dump_process_get(context, thread->pid)->has_free_thread);
    if (thread->is_target)
        return may_hang || !proven_only;
    return monotonic_ns() < context->deadline_ns &&
           (may_hang || dump_process_get(context, thread->pid)->thread_count <= SMALL_PROCESS_THREADS);
}

/* A child may have been forked while another thread held a lock, whether or not its parent now waits for it.
 * Python's main thread that waits for a result may be waiting for a pool of such children. */
static void add_suspect_children(struct dump_context *context, const struct dump_thread *thread,
                                 bool proven_only)
{
    if (!thread->is_target || thread->tid != thread->pid)
        return;
    if (wait_is_python_condition(&thread->wait))
        add_forked_children(context, thread->pid);
    else if (!proven_only && dump_process_get(context, thread->pid)->thread_count > 1)
        add_children_in_futex(context, thread->pid);
}

/* The list grows meanwhile, by the threads of the processes that are waited for. */
static void examine_threads(struct dump_context *context, bool proven_only)
{
    find_free_threads(context);
    for (size_t i = 0; i < context->diagnosis->thread_count; i++) {
        struct dump_thread *thread = context->diagnosis->threads[i];
        const struct wait *wait = &thread->wait;
        thread->wait = is_worth_examining(context, thread, proven_only) ? wait_examine(context, thread)
                                                                        : wait_outline(context, thread);
        if (thread->activity == ACTIVITY_BLOCKED)
            thread->state = wait_kind_state(wait->kind);
        if (wait->holder == HOLDER_ALIVE && dump_thread_index(context, wait->owner_tid) == NO_ID)
            dump_add_threads_of(context, wait->owner_pid);
        if (wait->needs_own_thread &&
            (wait->kind == WAIT_LIBC_LOCK || !dump_process_get(context, thread->pid)->has_free_thread))
            dump_add_threads_of(context, thread->pid);
        add_suspect_children(context, thread, proven_only);
        for (size_t peer = 0; peer < wait->peer_count; peer++)
            dump_add_threads_of(context, wait->peers[peer]);
    }
}

/* Stable, since each part has put its own findings in order. */
static void put_gravest_first(struct diagnosis *diagnosis)
{
    struct finding *sorted = NULL;
    size_t count = 0;
    for (enum finding_kind kind = 0; kind <= FINDING_SUMMARY; kind++)
        for (size_t i = 0; i < diagnosis->finding_count; i++)
            if (diagnosis->findings[i].kind == kind)
                *APPEND(sorted, count) = diagnosis->findings[i];
    free(diagnosis->findings);
    diagnosis->findings = sorted;
}

struct diagnosis *diagnosis_create(struct target *target, const struct session *session,
                                   const struct dump_samples *sampling, const pid_t *pids, size_t pid_count)
{
    SCOPED(context_end) struct dump_context context;
    context_begin(&context, target, session);
    dump_add_session_threads(&context, sampling);
    for (size_t i = 0; session->trouble.message[0] && i < pid_count; i++)
        dump_add_target(&context, pids[i]);
    recall_python_handlers(&context);
    examine_threads(&context, false);
    find_cycles(&context, false);
    find_abandoned_locks(&context);
    find_stopped_processes(&context);
    bool is_explained = context.diagnosis->finding_count > 0;
    find_safepoints(&context);
    find_disk_waits(&context);
    find_queues(&context, sampling);
    find_spins(&context, sampling);
    is_explained |= find_crash(&context);
    group_by_stack(&context);
    if (!is_explained)
        add_summary(&context);
    find_go_programs(&context);
    describe_goroutines(&context);
    find_sent_signal(&context);
    put_gravest_first(context.diagnosis);
    add_core_gaps(&context);
    find_asyncio_tasks(&context);
    for (size_t i = 0; i < context.diagnosis->thread_count; i++)
        context.diagnosis->threads[i]->activity_text =
            describe_activity(&context, context.diagnosis->threads[i], false);
    return context.diagnosis;
}

void diagnosis_destroy(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        free(diagnosis->findings[i].details);
        free(diagnosis->findings[i].tids);
    }
    for (size_t i = 0; i < diagnosis->group_count; i++)
        free(diagnosis->groups[i].threads);
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        free(diagnosis->threads[i]);
    free(diagnosis->findings);
    free(diagnosis->groups);
    free(diagnosis->tasks.groups);
    go_programs_clear(&diagnosis->go);
    free(diagnosis->threads);
    intern_clear(&diagnosis->texts);
    free(diagnosis);
}

static char *format_findings(const struct diagnosis *diagnosis, bool proven_only)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    size_t of_kind[FINDING_SUMMARY + 1] = {0}, left_out = 0;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        if (proven_only && !finding->proven)
            continue;
        if (++of_kind[finding->kind] > FINDINGS_OF_A_KIND) {
            left_out++;
            continue;
        }
        fprintf(out, "%s\n", finding->headline);
        for (size_t line = 0; line < finding->detail_count; line++)
            fprintf(out, "  %s\n", finding->details[line]);
    }
    if (left_out)
        fprintf(out, "And %zu more like these, which `stakeout dump -f json` lists\n", left_out);
    return text_stream_close(&text);
}

char *diagnosis_verdict(const struct diagnosis *diagnosis)
{
    return format_findings(diagnosis, false);
}

char *diagnose_proven_hang(struct target *target, const struct session *session, struct suspects *suspects)
{
    struct dump_context context;
    context_begin(&context, target, session);
    dump_add_session_threads(&context, NULL);
    examine_threads(&context, true);
    find_cycles(&context, true);
    find_abandoned_locks(&context);
    context_end(&context);
    SCOPED(free_memory) char *verdict = format_findings(context.diagnosis, true);
    if (*verdict && suspects)
        suspects_add(suspects, context.diagnosis, true);
    diagnosis_destroy(context.diagnosis);
    return *verdict ? TAKE(verdict) : NULL;
}
