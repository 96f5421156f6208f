#include "diagnose/confirm_waits.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/pid_namespace.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/open_file_search.h"

#include <string.h>

#define SETTLING_NS (100 * NS_PER_MS)

static void pause_for(uint64_t ns)
{
    struct timespec left = ns_to_timespec(ns);
    while (ns && nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
}

/* Changes whenever the thread runs. */
static struct sched_times read_progress(const struct dump_thread *thread)
{
    struct sched_times times;
    if (proc_times(thread->pid, thread->tid, &times) && times.timeslices > 0)
        return times;
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", thread->pid, thread->tid);
    return (struct sched_times){.timeslices = proc_number(status, "voluntary_ctxt_switches", 10) +
                                              proc_number(status, "nonvoluntary_ctxt_switches", 10)};
}

/* A thread that was woken, and has had no CPU since, shows no progress: only its state tells. */
static char read_state(const struct dump_thread *thread)
{
    struct thread_stat stat;
    return proc_stat(thread->pid, thread->tid, &stat) ? stat.state : 'X';
}

static bool is_in_same_call(const struct dump_thread *thread)
{
    SCOPED(free_memory) char *text = proc_read("%d/task/%d/syscall", thread->pid, thread->tid);
    struct blocked_at blocked;
    /* Where this file is missing or not for us, the sampler's look is the last word. */
    if (!text)
        return errno == ENOENT || errno == EACCES;
    return proc_parse_blocked(text, &blocked) && blocked.call.number != NO_SYSCALL &&
           memcmp(blocked.call.arguments, thread->call.arguments, 4 * sizeof *blocked.call.arguments) == 0;
}

/* A thread that the sampler has stopped may still be on its way back into the wait. */
static bool begin_watch(const struct dump_thread *thread, uint64_t deadline_ns, struct sched_times *progress)
{
    while (read_state(thread) == 'R' && monotonic_ns() < deadline_ns) {
        *progress = read_progress(thread);
        if (progress->run_ns > thread->times.run_ns + NS_PER_MS)
            break;
        pause_for(NS_PER_MS);
    }
    *progress = read_progress(thread);
    return !strchr("RZX", read_state(thread)) && is_in_same_call(thread);
}

static bool has_stood(const struct dump_thread *thread, const struct sched_times *before)
{
    bool is_waiting = !strchr("RZX", read_state(thread));
    struct sched_times now = read_progress(thread);
    return is_waiting && sched_times_equal(&now, before);
}

static bool has_new_thread(struct dump_context *context, pid_t pid)
{
    size_t count;
    SCOPED(free_memory) int *tids = proc_list(&count, "%d/task", pid);
    for (size_t i = 0; i < count; i++) {
        struct thread_stat stat;
        if (dump_thread_index(context, tids[i]) == NO_ID && proc_stat(pid, tids[i], &stat) &&
            stat.state != 'Z')
            return true;
    }
    return false;
}

/* A child that runs as another user may have inherited the descriptor. */
static bool has_hidden_child(struct dump_context *context, pid_t pid)
{
    for (const pid_t *child = children_of(context, pid); *child; child++)
        if (descriptors_are_hidden(*child))
            return true;
    return false;
}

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
        now.owner_tid != before->owner_tid || now.peers != before->peers ||
        now.open_ended != before->open_ended)
        return false;
    for (size_t i = 0; i < now.peer_count; i++)
        if (!is_wholly_known(context, now.peers[i]))
            return false;
    return true;
}

void confirm_waits(struct dump_context *context, bool *threads, uint64_t hold_ns)
{
    struct dump_thread *const *all = context->diagnosis->threads;
    size_t count = context->diagnosis->thread_count;
    SCOPED(free_memory) struct sched_times *progress = allocate(count, sizeof *progress);
    uint64_t deadline_ns = monotonic_ns() + SETTLING_NS;
    for (size_t i = 0; i < count; i++) {
        all[i]->moved |= threads[i] && !begin_watch(all[i], deadline_ns, &progress[i]);
        threads[i] &= !all[i]->moved;
    }
    if (!memchr(threads, true, count))
        return;
    pause_for(hold_ns);
    cache_clear(context);
    SCOPED(free_memory) bool *unchanged = allocate(count, sizeof *unchanged);
    for (size_t i = 0; i < count; i++)
        unchanged[i] = threads[i] && waits_as_before(context, all[i]);
    for (size_t i = 0; i < count; i++) {
        all[i]->moved |= threads[i] && !has_stood(all[i], &progress[i]);
        threads[i] = unchanged[i] && !all[i]->moved;
    }
}

void check_for_movement(struct dump_thread *thread)
{
    enum { TIMESLICES_OF_A_STOP = 2 };
    thread->moved |= thread->wait.kind != WAIT_NONE && thread->times.timeslices > 0 &&
                     read_progress(thread).timeslices > thread->times.timeslices + TIMESLICES_OF_A_STOP;
}
