#include "sampler/thread_table.h"

#include "base/memory.h"
#include "base/scope.h"
#include "sampler/thread_counters.h"
#include "sampler/ptrace/following_budget.h"
#include "sampler/thread_names.h"
#include "sampler/stack_copy.h"
#include "sampler/sample_walker.h"

#include <search.h>
#include <string.h>

/* A new process is likely to exec, or to set its title, this soon. */
#define YOUNG_NS (2 * NS_PER_S)
#define SLOW_PERIOD_NS (20 * NS_PER_MS)

enum { SPARE_DESCRIPTORS = 256, LISTING_PAUSE_FACTOR = 10, FLUSH_BYTES = 32 << 10 };

static uint64_t since_start(const struct roster *roster, uint64_t time_ns)
{
    return roster->started ? excess(time_ns, roster->crew->schedule.start_ns) : 0;
}

static int by_pid(const void *a, const void *b)
{
    return COMPARE(((const struct watched_process *)a)->pid, ((const struct watched_process *)b)->pid);
}

struct watched_process *roster_find(const struct roster *roster, pid_t pid)
{
    struct watched_process **found = tfind(&(struct watched_process){.pid = pid}, &roster->by_pid, by_pid);
    return found ? *found : NULL;
}

static void activate_at(struct roster *roster, struct watched_thread *thread, uint64_t tick)
{
    struct watched_process *process = thread->process;
    books_read_all(thread);
    thread->follow = follow_create(thread, tick);
    if (roster->started)
        cut_thread_prepare(thread, roster->crew->schedule.period_ns);
    for (int file = 0; file < THREAD_FILE_COUNT; file++)
        thread->follow->files.keep_below[file] = roster->descriptor_limit - SPARE_DESCRIPTORS;
    *APPEND(process->active, process->active_count) = thread;
    process->has_several_active = process->active_count > 1;
    if (roster->started)
        crew_assign(roster->crew, thread->follow);
}

void roster_activate(struct roster *roster, struct watched_thread *thread)
{
    activate_at(roster, thread, schedule_period_at(&roster->crew->schedule, monotonic_ns()));
}

static void remove_from(struct watched_thread **threads, size_t *count, const struct watched_thread *thread)
{
    size_t at = *count - 1;
    while (threads[at] != thread)
        at--;
    memmove(threads + at, threads + at + 1, (--*count - at) * sizeof(struct watched_thread *));
}

static void deactivate(struct watched_thread *thread)
{
    remove_from(thread->process->active, &thread->process->active_count, thread);
    thread->process->has_several_active = thread->process->active_count > 1;
    follow_destroy(TAKE(thread->follow));
    cut_thread_release(thread);
}

static bool locate_at_rest(struct watched_thread *thread, struct dispatch *dispatch)
{
    struct blocked_at place;
    if (thread->books.stat.state == 'R' || !thread_files_blocked(&thread->files, &place))
        return false;
    stop_history_note_wait(&thread->history, &place.call, thread->books.stat.state);
    *dispatch = (struct dispatch){
        .kind = DISPATCH_SNAPSHOT,
        .thread = thread,
        .observation = {thread->id, activity_of(thread->books.stat.state), .ticks = 1, .call = place.call,
                        .times = thread->books.times},
        .snapshot.registers = arch_blocked_registers(&place),
        .cannot_stop = thread->books.stat.state == 'D',
    };
    return true;
}

static void observe_at_rest(struct roster *roster, struct watched_thread *const *threads, size_t count)
{
    SCOPED(free_memory) struct dispatch *resting = reallocate(NULL, count, sizeof *resting);
    size_t resting_count = 0;
    for (size_t i = 0; i < count; i++)
        resting_count += locate_at_rest(threads[i], &resting[resting_count]);
    walker_copy_stacks(resting, resting_count);
    /* A walk takes so long that the next thread might move meanwhile. */
    bool has_moved[MOST_BATCHED_STACKS];
    for (size_t i = 0; i < resting_count; i++) {
        struct sched_times times;
        has_moved[i] = !thread_files_times(&resting[i].thread->files, &times) ||
                       !sched_times_equal(&times, &resting[i].observation.times);
    }
    for (size_t i = 0; i < resting_count; i++) {
        if (!has_moved[i])
            walker_report(roster->walker, &resting[i]);
        snapshot_clear(&resting[i].snapshot);
    }
}

/* For the process's threads from index `first` on, which have just been added. Returns the next index. */
static size_t begin_watching(struct roster *roster, struct watched_process *process, size_t first)
{
    if (!roster->started && first < process->thread_count)
        observe_at_rest(roster, process->threads + first, process->thread_count - first);
    for (size_t i = first; i < process->thread_count; i++) {
        struct watched_thread *thread = process->threads[i];
        if (roster->started)
            roster_activate(roster, thread);
        else if (!thread->stack_known || thread->hints.retake || roster->crew->freeze)
            activate_at(roster, thread, 0);
        thread->files.keep_below[THREAD_FILE_SCHEDSTAT] = roster->descriptor_limit / 2;
    }
    if (outbox_backlog(roster->outbox) > FLUSH_BYTES)
        outbox_flush(roster->outbox);
    return process->thread_count;
}

static struct watched_thread *add_thread(struct roster *roster, struct watched_process *process, pid_t tid)
{
    /* A main thread that returns is another one, which has called exec. */
    bool may_be_new = roster->started && !(tid == process->pid && process->leader_seen);
    struct watched_thread *thread = NEW(struct watched_thread);
    *thread = (struct watched_thread){.process = process, .files = thread_files_for(process->pid, tid)};
    process->leader_seen |= tid == process->pid;
    if (!books_open(thread, may_be_new ? roster->start_since_boot_ns : UINT64_MAX)) {
        free(thread);
        return NULL;
    }
    thread->id = roster->free_thread_id_count ? roster->free_thread_ids[--roster->free_thread_id_count]
                                              : roster->next_thread_id++;
    const struct thread_account *account = &thread->books.account;
    identity_send_thread(
        roster->outbox, thread,
        excess(since_start(roster, thread->books.seen_ns), account->run_ns + account->queued_ns));
    identity_notice_name(roster->outbox, thread);
    process->census.floor_ns -= (int64_t)thread->books.times.run_ns;
    if (!process->space)
        walker_add_process(roster->walker, process, tid);
    return thread;
}

static int by_tid(const void *a, const void *b)
{
    return COMPARE((*(struct watched_thread *const *)a)->files.tid,
                   (*(struct watched_thread *const *)b)->files.tid);
}

static void list_threads(struct roster *roster, struct watched_process *process)
{
    uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t known_count = process->thread_count, known = 0, watched = known_count;
    SCOPED(free_memory) int *tids = proc_threads(process->pid, &process->listed_count);
    /* By CPU time: a listing that was only preempted must not hide new threads for long. */
    process->list_after_ns = began_ns + LISTING_PAUSE_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    process->must_list = false;
    if (!identity_holds(process))
        return;
    for (size_t i = 0; i < process->listed_count; i++) {
        while (known < known_count && process->threads[known]->files.tid < tids[i])
            known++;
        if (known < known_count && process->threads[known]->files.tid == tids[i])
            continue;
        struct watched_thread *thread = add_thread(roster, process, tids[i]);
        if (thread)
            *APPEND(process->threads, process->thread_count) = thread;
        else
            process->must_list |= tids[i] != process->pid;
        if (roster->started || process->thread_count - watched == MOST_BATCHED_STACKS)
            watched = begin_watching(roster, process, watched);
    }
    begin_watching(roster, process, watched);
    if (process->thread_count > known_count) {
        sort(process->threads, process->thread_count, sizeof(struct watched_thread *), by_tid);
        roster->changed_ns = roster->started ? began_ns : 0;
    }
}

void roster_add_process(struct roster *roster, pid_t pid)
{
    struct thread_stat stat;
    if (roster_find(roster, pid) || !proc_stat(pid, pid, &stat))
        return;
    struct watched_process *process = NEW(struct watched_process);
    *process = (struct watched_process){
        .id = roster->free_process_id_count ? roster->free_process_ids[--roster->free_process_id_count]
                                            : roster->next_process_id++,
        .pid = pid,
        .start_ns = stat.start_ns,
        .found_ns = monotonic_ns(),
    };
    process->has_clock = clock_getcpuclockid(pid, &process->clock) == 0;
    *APPEND(roster->processes, roster->process_count) = process;
    if (!tsearch(process, &roster->by_pid, by_pid))
        abort(); /* out of memory */
    identity_send_process(roster->outbox, process, &stat);
    list_threads(roster, process);
}

static void read_clock(struct watched_process *process)
{
    uint64_t cpu_ns = process->has_clock ? excess(clock_ns(process->clock), process->clock_start_ns) : 0;
    /* Or it would show the rounding in its threads' times as time that no sample met. */
    if (process->thread_count > 0 && process->threads[0]->files.coarse)
        cpu_ns = excess(cpu_ns, process->active_count * STAT_ROUNDING_NS);
    if (cpu_ns > process->cpu_ns && identity_holds(process)) {
        process->cpu_ns = cpu_ns;
        process->cpu_unsent = true;
    }
}

void roster_start(struct roster *roster, bool launched)
{
    roster->started = true;
    roster->changed_ns = launched ? monotonic_ns() : 0;
    roster->start_since_boot_ns = clock_ns(CLOCK_BOOTTIME);
    for (size_t i = 0; i < roster->process_count; i++) {
        struct watched_process *process = roster->processes[i];
        for (size_t k = 0; k < process->active_count; k++) {
            books_read_all(process->active[k]);
            books_restart(process->active[k], launched);
        }
        process->clock_start_ns = process->has_clock ? clock_ns(process->clock) : 0;
    }
    for (size_t i = 0; i < roster->process_count; i++)
        for (size_t k = 0; k < roster->processes[i]->active_count; k++)
            crew_assign(roster->crew, roster->processes[i]->active[k]->follow);
}

static void remove_thread(struct roster *roster, struct watched_thread *thread, uint64_t missed_at_ns)
{
    struct watched_process *process = thread->process;
    /* One that we saw resting has rested until about now; of one that ran, we know no more than we read. */
    uint64_t end_ns =
        thread->follow->standing ? excess(missed_at_ns, roster->crew->schedule.period_ns / 2) : 0;
    struct wire_thread_end end = {thread->id, since_start(roster, MAX(end_ns, thread->books.seen_ns))};
    books_send(thread, roster->outbox);
    OUTBOX_ADD(roster->outbox, WIRE_THREAD_END, end);
    if (++roster->ended_thread_count > MOST_ENDED_THREADS)
        *APPEND(roster->free_thread_ids, roster->free_thread_id_count) = thread->id;
    deactivate(thread);
    remove_from(process->threads, &process->thread_count, thread);
    thread_files_close(&thread->files);
    free(thread);
    process->must_list = true;
    roster->changed_ns = missed_at_ns;
}

void roster_collect(struct roster *roster)
{
    /* Stoppers may add dispatches as fast as we walk them, and our other duties must not wait for ever. */
    uint64_t until_ns = monotonic_ns() + 100 * NS_PER_MS;
    for (struct dispatch *dispatch;
         monotonic_ns() < until_ns && (dispatch = dispatches_take(&roster->crew->dispatches));) {
        struct watched_thread *thread = dispatch->thread;
        roster->stops += dispatch->stopped;
        roster->pause_ns += dispatch->pause_ns;
        books_take_dispatch(dispatch);
        if (dispatch->kind == DISPATCH_GONE) {
            remove_thread(roster, thread, dispatch->time_ns);
        } else if (dispatch->kind == DISPATCH_IDLE) {
            books_read_all(thread);
            books_send(thread, roster->outbox);
            deactivate(thread);
        } else {
            identity_notice_name(roster->outbox, thread);
            walker_report(roster->walker, dispatch);
            cut_thread_prepare(thread, roster->crew->schedule.period_ns);
        }
        dispatch_destroy(dispatch);
    }
}

static void send_cpu(struct roster *roster, struct watched_process *process, bool ended)
{
    read_clock(process);
    process->cpu_ns = MAX(process->cpu_ns, process->threads_cpu_ns);
    struct wire_process_cpu message = {process->id, ended, process->cpu_ns};
    if (ended || process->cpu_unsent)
        OUTBOX_ADD(roster->outbox, WIRE_PROCESS_CPU, message);
    process->cpu_unsent = false;
}

static void remove_process(struct roster *roster, size_t index)
{
    struct watched_process *process = roster->processes[index];
    send_cpu(roster, process, true);
    roster->ended_cpu_ns += process->cpu_ns;
    if (process->space)
        walker_remove_process(roster->walker, process);
    roster->processes[index] = roster->processes[--roster->process_count];
    tdelete(process, &roster->by_pid, by_pid);
    if (process->id >= MOST_ENDED_PROCESSES)
        *APPEND(roster->free_process_ids, roster->free_process_id_count) = process->id;
    free(process->threads);
    free(process->active);
    free(process);
}

void roster_update(struct roster *roster)
{
    uint64_t now_ns = monotonic_ns();
    for (size_t i = roster->process_count; i-- > 0;) {
        struct watched_process *process = roster->processes[i];
        /* Only a thread that runs can start another. */
        process->must_list |=
            process->active_count > 0 && proc_thread_count(process->pid) != process->listed_count;
        /* An exit takes the clock with it, and at a low rate the stoppers' last reading is old. */
        if (process->must_list ||
            (process->active_count > 0 && roster->crew->schedule.period_ns > SLOW_PERIOD_NS))
            read_clock(process);
        if (process->thread_count == 0 || (process->must_list && now_ns >= process->list_after_ns))
            list_threads(roster, process);
        /* In an exec, or a relay of short-lived threads, a living process can show none for a moment. */
        if (process->thread_count == 0 && !identity_lives(process))
            remove_process(roster, i);
    }
    walker_close_idle_modules(roster->walker);
}

void roster_send_accounts(struct roster *roster)
{
    for (size_t i = 0; i < roster->process_count; i++) {
        struct watched_process *process = roster->processes[i];
        /* Before the threads, so that it never shows time that they have yet to. */
        send_cpu(roster, process, false);
        identity_retry_command_line(roster->outbox, process);
        for (size_t k = 0; k < process->active_count; k++) {
            struct watched_thread *thread = process->active[k];
            books_read_all(thread);
            books_send(thread, roster->outbox);
            identity_notice_name(roster->outbox, thread);
            if (thread->files.tid == process->pid && monotonic_ns() - process->found_ns < YOUNG_NS)
                identity_send_process(roster->outbox, process, &thread->books.stat);
        }
    }
}

bool roster_is_settled(const struct roster *roster)
{
    for (size_t i = 0; i < roster->process_count; i++)
        for (size_t k = 0; k < roster->processes[i]->active_count; k++)
            if (!roster->processes[i]->active[k]->settled)
                return false;
    return true;
}
