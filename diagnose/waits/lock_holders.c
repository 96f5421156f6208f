#include "diagnose/waits/lock_holders.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/pid_namespace.h"
#include "diagnose/waits/forks.h"
#include "diagnose/waits/libc_lock_layouts.h"

#include <linux/futex.h>
#include <sys/syscall.h>

/* Memory is searched in aligned blocks, none of which crosses into another page. */
enum { BLOCK_BYTES = 4096, BLOCKS_AROUND = 8 };

/* The holder is then older than the process, which its lower id shows, or is a thread of the parent. */
static bool was_held_at_fork(struct dump_context *context, pid_t pid, pid_t inner_tid)
{
    struct target *target = context->target;
    struct thread_status status;
    if (!is_forked(context, pid))
        return false;
    target->thread_status(target, pid, pid, &status);
    return inner_tid < status.inner_pid || thread_by_inner_id(context, status.parent, inner_tid);
}

/* HOLDER_UNKNOWN if the lock is in private memory after all. */
static enum holder find_in_other_process(struct dump_context *context, const struct dump_thread *waiter,
                                         pid_t inner_tid, struct wait *wait)
{
    struct target *target = context->target;
    pid_t pid = process_by_inner_id(context, waiter->pid, inner_tid);
    pid_t tid = pid ? thread_by_inner_id(context, pid, inner_tid) : 0;
    enum memory_sharing sharing =
        target->memory_sharing(target, waiter->pid, waiter->tid, wait->address, tid);
    if (sharing != SHARING_WITH_OTHER)
        return sharing == SHARING_PRIVATE ? HOLDER_UNKNOWN : HOLDER_NOT_FOUND;
    wait->owner_pid = pid;
    wait->owner_tid = tid;
    return HOLDER_ALIVE;
}

void find_holder(struct dump_context *context, const struct dump_thread *waiter, pid_t inner_tid, bool shared,
                 struct wait *wait)
{
    pid_t tid = thread_by_inner_id(context, waiter->pid, inner_tid);
    wait->owner_tid = tid ?: inner_tid;
    if (tid) {
        wait->holder = HOLDER_ALIVE;
        wait->owner_pid = waiter->pid;
        return;
    }
    /* Every robust mutex is marked as shared, wherever it lies. */
    wait->holder = shared ? find_in_other_process(context, waiter, inner_tid, wait) : HOLDER_UNKNOWN;
    if (wait->holder == HOLDER_UNKNOWN)
        wait->holder = was_held_at_fork(context, waiter->pid, inner_tid) ? HOLDER_BEFORE_FORK : HOLDER_EXITED;
    /* A core shows no other process, so the holder may well be alive. */
    if (wait->holder == HOLDER_NOT_FOUND && context->target->core)
        wait->holder = HOLDER_UNKNOWN;
    wait->owner_is_inner =
        wait->holder != HOLDER_ALIVE && dump_process_get(context, waiter->pid)->namespace_depth > 0;
}

static bool waits_on_pi_futex(const struct dump_thread *thread)
{
    return thread->activity == ACTIVITY_BLOCKED && thread->class.call_number == SYS_futex &&
           futex_takes_pi_lock(thread->call.arguments[1]);
}

static void collect_pi_futexes(struct dump_context *context, pid_t pid, struct intern_table *futexes,
                               struct intern_table *blocks)
{
    const struct dump_process *process = dump_process_get(context, pid);
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct dump_thread *thread = context->diagnosis->threads[process->threads[i]];
        uint64_t address = thread->call.arguments[0];
        if (!waits_on_pi_futex(thread))
            continue;
        intern(futexes, &address, sizeof address, NULL);
        for (int step = -BLOCKS_AROUND; step <= BLOCKS_AROUND; step++) {
            uint64_t block = address / BLOCK_BYTES + (uint64_t)step;
            intern(blocks, &block, sizeof block, NULL);
        }
    }
}

/* Whether that holder is the parked thread, or waits for it through a chain of priority-inheriting mutexes.
 */
static bool waits_for(struct dump_context *context, pid_t inner_tid, const struct dump_thread *parked)
{
    for (size_t steps = context->diagnosis->thread_count; steps > 0; steps--) {
        uint32_t index = dump_thread_index(context, thread_by_inner_id(context, parked->pid, inner_tid)),
                 word;
        const struct dump_thread *thread = index == NO_ID ? NULL : context->diagnosis->threads[index];
        if (!thread || !waits_on_pi_futex(thread) ||
            !context_read_memory(context, thread, thread->call.arguments[0], &word, sizeof word))
            return thread == parked;
        inner_tid = (pid_t)(word & FUTEX_TID_MASK);
    }
    return false;
}

/* The parked thread's call no longer shows the mutex. But its attempt has marked that as contended, so we
 * look for a contended one on which no thread waits, near those on which some do. It must close a cycle: any
 * other may have been refused to another thread. */
bool find_refused_mutex(struct dump_context *context, const struct dump_thread *parked, uint64_t *address,
                        pid_t *inner_tid)
{
    SCOPED(intern_clear) struct intern_table futexes = {0}, blocks = {0};
    collect_pi_futexes(context, parked->pid, &futexes, &blocks);
    unsigned found = 0;
    for (uint32_t id = 0; id < blocks.count && found < 2; id++) {
        unsigned char bytes[BLOCK_BYTES + GLIBC_MUTEX_SIZE] = {0};
        uint64_t start = *(const uint64_t *)intern_key(&blocks, id) * BLOCK_BYTES;
        if (!context_read_memory(context, parked, start, bytes, sizeof bytes))
            context_read_memory(context, parked, start, bytes, BLOCK_BYTES);
        for (uint64_t at = start; at < start + BLOCK_BYTES; at += sizeof(uint64_t)) {
            pid_t holder = glibc_contended_pi_holder(bytes + (at - start));
            if (holder && intern_find(&futexes, &at, sizeof at) == NO_ID &&
                waits_for(context, holder, parked)) {
                found++;
                *address = at;
                *inner_tid = holder;
            }
        }
    }
    if (found != 1)
        *address = *inner_tid = 0;
    return found == 1;
}
