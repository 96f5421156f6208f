/* Waits for a lock that are part of no cycle: its holder is gone, or is doing something else. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/confirm_waits.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/waits.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"

static const char *describe_lost_holder(struct dump_context *context, const struct wait *wait)
{
    /* Python and Java record no id that means anything once the thread has gone. */
    if (wait->is_python_lock || wait->is_java)
        return context_format(context,
                              wait->holder == HOLDER_EXITED
                                  ? "a thread has exited while holding %s"
                                  : "fork copied %s while another thread held it, or its holder has exited",
                              wait->lock);
    switch (wait->holder) {
    case HOLDER_EXITED:
        return context_format(context, "thread %d has exited while holding %s", wait->owner_tid, wait->lock);
    case HOLDER_NOT_FOUND:
        return context_format(context,
                              "thread %d has exited while holding shared %s, or is in another PID namespace",
                              wait->owner_tid, wait->lock);
    case HOLDER_BEFORE_FORK:
        return context_format(context, "fork copied %s while thread %d of the parent held it", wait->lock,
                              wait->owner_tid);
    default:
        return "the kernel refused a priority-inheriting mutex, as part of a cycle or because its holder has "
               "exited";
    }
}

/* After a fork, the main thread is a copy of the one that forked. If that held the lock, it may yet release
 * it, unless it waits for it too. */
static bool is_never_released(const struct thread_group *waiters)
{
    bool main_thread_waits = false;
    for (size_t i = 0; i < waiters->count; i++)
        main_thread_waits |= waiters->threads[i]->tid == waiters->threads[i]->pid;
    /* Python's record of the holder stays true in the copy. */
    if (waiters->threads[0]->wait.is_python_lock)
        return true;
    if (waiters->threads[0]->wait.open_ended)
        return false;
    enum holder holder = waiters->threads[0]->wait.holder;
    return holder == HOLDER_BEFORE_FORK ? main_thread_waits : holder != HOLDER_NOT_FOUND;
}

static void report_abandoned(struct dump_context *context, const struct thread_group *waiters)
{
    const struct wait *wait = &waiters->threads[0]->wait;
    bool certain = is_never_released(waiters);
    const char *headline =
        context_format(context, "%s: %s", certain ? "Abandoned lock" : "Lock without a live holder",
                       describe_lost_holder(context, wait));
    struct finding *finding = finding_add(context, FINDING_ABANDONED_LOCK, headline);
    for (size_t i = 0; i < waiters->count; i++) {
        struct dump_thread *waiter = waiters->threads[i];
        find_python_handler(context, waiter);
        finding->proven |= certain && !waiter->wait.timed && !waiter->wait.signal;
    }
    finding_involve(finding, waiters->threads, waiters->count, ROLE_ABANDONED);
    finding_describe_all(context, finding, waiters);
    if (wait->owner_is_inner)
        finding_detail(finding,
                       context_format(context, "%d is the id that the thread had in its own PID namespace",
                                      wait->owner_tid));
}

/* A waiter with a timeout may leave by itself. */
static bool is_confirmed(const struct dump_context *context, const struct thread_group *waiters,
                         const bool *confirmed)
{
    for (size_t i = 0; i < waiters->count; i++) {
        const struct dump_thread *waiter = waiters->threads[i];
        bool counts = i == 0 || (waiter->wait.is_python_lock && !waiter->wait.timed);
        if (counts && !confirmed[dump_thread_index(context, waiter->tid)])
            return false;
    }
    return true;
}

void find_abandoned_locks(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(grouping_clear) struct grouping locks = {0};
    SCOPED(free_memory) bool *confirmed = allocate(diagnosis->thread_count, sizeof *confirmed);
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        struct dump_thread *thread = diagnosis->threads[i];
        if (thread->wait.holder == HOLDER_UNKNOWN || thread->wait.holder == HOLDER_ALIVE)
            continue;
        size_t lock_count = locks.count;
        uint64_t key[] = {(uint64_t)thread->pid, thread->wait.address};
        grouping_add(&locks, key, sizeof key, thread);
        /* One waiter is enough to confirm a lock. But Python's holders have no ids that differ, so there a
         * release shows only in the waiter that it wakes. */
        confirmed[i] = locks.count > lock_count || thread->wait.is_python_lock;
    }
    confirm_waits(context, confirmed, 0);
    for (const struct thread_group *waiters = locks.groups; waiters && waiters < locks.groups + locks.count;
         waiters++) {
        if (is_confirmed(context, waiters, confirmed))
            report_abandoned(context, waiters);
        else
            for (size_t i = 0; i < waiters->count; i++)
                wait_forget_holder(&waiters->threads[i]->wait);
    }
}

/* The thread that holds the lock that this one waits for, or NO_ID. For a file lock, the first thread of the
 * process that holds it.
 */
static uint32_t holder_of(struct dump_context *context, const struct dump_thread *thread)
{
    const struct wait *wait = &thread->wait;
    if (wait->kind == WAIT_FILE_LOCK && wait->owner_pid && wait->owner_pid != thread->pid) {
        const struct dump_process *process = dump_process_get(context, wait->owner_pid);
        return process->thread_count ? process->threads[0] : NO_ID;
    }
    bool is_held = wait->holder == HOLDER_ALIVE && wait->kind != WAIT_JOIN;
    return is_held ? dump_thread_index(context, wait->owner_tid) : NO_ID;
}

/* For each thread, the last in the chain of holders that it waits behind; itself if it waits behind none. A
 * chain that runs into a cycle ends where that closes. */
static uint32_t *find_heads(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    uint32_t *heads = allocate(diagnosis->thread_count, sizeof *heads);
    SCOPED(free_memory) uint32_t *path = allocate(diagnosis->thread_count, sizeof *path);
    SCOPED(free_memory) bool *visited = allocate(diagnosis->thread_count, sizeof *visited);
    for (uint32_t start = 0; start < diagnosis->thread_count; start++) {
        size_t length = 0;
        uint32_t head = start;
        for (uint32_t at = start; at != NO_ID; at = holder_of(context, diagnosis->threads[at])) {
            head = visited[at] ? heads[at] : at;
            if (visited[at])
                break;
            visited[at] = true;
            heads[at] = path[length++] = at;
        }
        while (length)
            heads[path[--length]] = head;
    }
    return heads;
}

static void report_queue(struct dump_context *context, struct dump_thread *head,
                         const struct thread_group *waiters, bool spins)
{
    bool by_process = waiters->threads[0]->wait.kind == WAIT_FILE_LOCK &&
                      dump_process_get(context, head->pid)->thread_count > 1;
    const char *holder = by_process
                             ? describe_process(context, head->pid)
                             : context_format(context, "%s, which %s", describe_threads(context, &head, 1),
                                              spins ? "spins" : describe_activity(context, head, false));
    struct finding *finding =
        finding_add(context, FINDING_QUEUE,
                    context_format(context, "Queue: %zu %s behind %s", waiters->count,
                                   waiters->count > 1 ? "threads wait" : "thread waits", holder));
    finding_involve(finding, &head, 1, ROLE_HOLDER);
    finding_involve(finding, waiters->threads, waiters->count, ROLE_BEHIND);
    finding_locate(context, finding, head->moved ? "the holder was " : "the holder is ", head);
    finding_describe_all(context, finding, waiters);
}

void find_queues(struct dump_context *context, const struct dump_samples *sampling)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(free_memory) uint32_t *heads = find_heads(context);
    SCOPED(grouping_clear) struct grouping queues = {0};
    for (uint32_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
        struct dump_thread *thread = diagnosis->threads[i];
        if (heads[i] == i || (thread->role != ROLE_NONE && thread->role != ROLE_DISK))
            continue;
        if (diagnosis->threads[heads[i]]->role <= ROLE_IN_CYCLE)
            thread->role = ROLE_BEHIND;
        else
            grouping_add(&queues, &heads[i], sizeof *heads, thread);
    }
    grouping_sort_by_size(&queues);
    for (size_t i = 0; i < queues.count; i++) {
        uint32_t first = dump_thread_index(context, queues.groups[i].threads[0]->tid);
        struct dump_thread *head = diagnosis->threads[heads[first]];
        const struct spin_detector *busy = dump_samples_busy(sampling, diagnosis->session, head->sampled);
        check_for_movement(context, head);
        report_queue(context, head, &queues.groups[i], busy && spin_detector_loop_frame(busy) >= 0);
    }
}
