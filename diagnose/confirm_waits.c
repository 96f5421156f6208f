#include "diagnose/confirm_waits.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/forks.h"
#include "runtime/python/gil.h"

#include <string.h>

#define SETTLING_NS (100 * NS_PER_MS)

/* They change whenever the thread runs. Some kernels keep no `schedstat`, but all count context switches. */
static struct sched_times read_times(struct target *target, const struct dump_thread *thread)
{
    struct sched_times times;
    if (target->thread_times(target, thread->pid, thread->tid, &times) && times.timeslices > 0)
        return times;
    struct thread_status status;
    target->thread_status(target, thread->pid, thread->tid, &status);
    return (struct sched_times){.timeslices = status.voluntary_switches + status.involuntary_switches};
}

/* The times of a thread that was woken, and has had no CPU since, are unchanged: only its state tells. */
static char read_state(struct target *target, const struct dump_thread *thread)
{
    struct thread_stat stat;
    return target->thread_stat(target, thread->pid, thread->tid, &stat) ? stat.state : 'X';
}

static bool is_waiting(struct target *target, const struct dump_thread *thread)
{
    return !strchr("RZX", read_state(target, thread));
}

/* Where the kernel hides the call, we go by what the sampler saw. */
static bool is_in_same_call(struct target *target, const struct dump_thread *thread)
{
    struct blocked_at blocked;
    enum call_answer answer = target->thread_call(target, thread->pid, thread->tid, &blocked);
    if (answer != CALL_BLOCKED)
        return answer == CALL_HIDDEN;
    return blocked.call.number != NO_SYSCALL &&
           memcmp(blocked.call.arguments, thread->call.arguments, 4 * sizeof *blocked.call.arguments) == 0;
}

/* Such a thread runs every few milliseconds. But it leaves this timed wait for good only with the GIL, and
 * that would count as a switch. */
static bool asks_for_gil(struct target *target, const struct dump_thread *thread, uint64_t deadline_ns)
{
    for (struct blocked_at blocked;; sleep_for(NS_PER_MS)) {
        const uint64_t *arguments = blocked.call.arguments;
        if (target->thread_call(target, thread->pid, thread->tid, &blocked) == CALL_BLOCKED &&
            blocked.call.number != NO_SYSCALL && arguments[3] != 0 &&
            (python_gil_contains(thread->wait.address, arguments[0]) ||
             arguments[0] == thread->call.arguments[0]))
            return true;
        if (monotonic_ns() >= deadline_ns)
            return false;
    }
}

/* Gives the times to compare with later. A thread that the sampler has stopped may still be on its way back
 * into the wait, and gets until the deadline. */
static bool is_still_in_wait(struct target *target, const struct dump_thread *thread, uint64_t deadline_ns,
                             struct sched_times *times)
{
    if (thread->wait.kind == WAIT_GIL)
        return asks_for_gil(target, thread, deadline_ns);
    while (read_state(target, thread) == 'R' && monotonic_ns() < deadline_ns &&
           read_times(target, thread).run_ns <= thread->times.run_ns + NS_PER_MS)
        sleep_for(NS_PER_MS);
    *times = read_times(target, thread);
    return is_waiting(target, thread) && is_in_same_call(target, thread);
}

static bool has_run_since(struct target *target, const struct dump_thread *thread,
                          const struct sched_times *before)
{
    if (thread->wait.kind == WAIT_GIL)
        return false;
    if (!is_waiting(target, thread))
        return true;
    struct sched_times now = read_times(target, thread);
    return !sched_times_equal(&now, before);
}

static bool has_new_thread(struct dump_context *context, pid_t pid)
{
    struct target *target = context->target;
    size_t count;
    SCOPED(free_memory) pid_t *tids = target->list_threads(target, pid, &count);
    for (size_t i = 0; i < count; i++) {
        struct thread_stat stat;
        if (dump_thread_index(context, tids[i]) == NO_ID &&
            target->thread_stat(target, pid, tids[i], &stat) && stat.state != 'Z')
            return true;
    }
    return false;
}

/* Whether anyone that we have not examined could wake the thread's private futex. */
static bool has_unknown_waker(struct dump_context *context, const struct dump_thread *thread)
{
    struct cache_key key = {"unknown waker", (uint64_t)thread->pid, 0};
    const bool *known = cache_find(context, key);
    if (known)
        return *known;
    bool has_one = has_new_thread(context, thread->pid) || shares_address_space(context, thread);
    cache_store(context, key, &has_one, sizeof has_one);
    return has_one;
}

/* A child that runs as another user may have inherited the descriptor. */
static bool has_hidden_child(struct dump_context *context, pid_t pid)
{
    for (const pid_t *child = children_of(context, pid); *child; child++)
        if (context->target->hides_descriptors(context->target, *child))
            return true;
    return false;
}

/* Whether no thread or child that we have not examined could end a wait on the process. */
static bool is_wholly_known(struct dump_context *context, pid_t pid)
{
    struct cache_key key = {"wholly known", (uint64_t)pid, 0};
    const bool *known = cache_find(context, key);
    if (known)
        return *known;
    bool is_whole = !has_new_thread(context, pid) && !has_hidden_child(context, pid);
    cache_store(context, key, &is_whole, sizeof is_whole);
    return is_whole;
}

static bool waits_as_before(struct dump_context *context, const struct dump_thread *thread)
{
    const struct wait *before = &thread->wait, now = wait_examine(context, thread);
    /* Equal lists of peers are kept at one address. */
    if (now.kind != before->kind || now.address != before->address || now.holder != before->holder ||
        now.owner_tid != before->owner_tid || now.peers != before->peers || now.timed != before->timed ||
        now.open_ended != before->open_ended || now.gil_switches != before->gil_switches ||
        (now.needs_own_thread && has_unknown_waker(context, thread)))
        return false;
    for (size_t i = 0; i < now.peer_count; i++)
        if (!is_wholly_known(context, now.peers[i]))
            return false;
    return true;
}

static void confirm_once(struct dump_context *context, bool *threads, uint64_t hold_ns)
{
    struct dump_thread *const *all = context->diagnosis->threads;
    size_t count = context->diagnosis->thread_count;
    SCOPED(free_memory) struct sched_times *times = allocate(count, sizeof *times);
    uint64_t deadline_ns = monotonic_ns() + SETTLING_NS;
    for (size_t i = 0; i < count; i++) {
        all[i]->moved |= threads[i] && !is_still_in_wait(context->target, all[i], deadline_ns, &times[i]);
        threads[i] &= !all[i]->moved;
    }
    if (!memchr(threads, true, count))
        return;
    sleep_for(hold_ns);
    cache_clear(context);
    SCOPED(free_memory) bool *unchanged = allocate(count, sizeof *unchanged);
    for (size_t i = 0; i < count; i++)
        unchanged[i] = threads[i] && waits_as_before(context, all[i]);
    for (size_t i = 0; i < count; i++) {
        all[i]->moved |= threads[i] && has_run_since(context->target, all[i], &times[i]);
        threads[i] = unchanged[i] && !all[i]->moved;
    }
}

/* One waiter of each Java monitor wakes up to once a second, and a collection hides the holders of other
 * locks. Each attempt is a whole proof, so it does no harm to make several. */
void confirm_waits(struct dump_context *context, bool *threads, uint64_t hold_ns)
{
    enum { ATTEMPTS = 4 };
    struct dump_thread *const *all = context->diagnosis->threads;
    size_t count = context->diagnosis->thread_count;
    SCOPED(free_memory) bool *asked = duplicate(threads, count * sizeof *threads);
    for (int attempt = 1;; attempt++) {
        confirm_once(context, threads, hold_ns);
        bool may_succeed = false;
        for (size_t i = 0; i < count; i++)
            may_succeed |= asked[i] && !threads[i] && all[i]->wait.is_java;
        if (!may_succeed || attempt == ATTEMPTS)
            return;
        for (size_t i = 0; i < count; i++) {
            threads[i] = asked[i];
            all[i]->moved &= !(asked[i] && all[i]->wait.is_java);
        }
    }
}

void check_for_movement(struct dump_context *context, struct dump_thread *thread)
{
    enum { TIMESLICES_OF_A_STOP = 2 };
    thread->moved |=
        thread->wait.kind != WAIT_NONE && thread->wait.kind != WAIT_GIL &&
        thread->wait.kind != WAIT_MONITOR && thread->times.timeslices > 0 &&
        read_times(context->target, thread).timeslices > thread->times.timeslices + TIMESLICES_OF_A_STOP;
}
