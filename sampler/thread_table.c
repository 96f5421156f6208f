#include "sampler/thread_table.h"

#include "arch/registers.h"
#include "base/memory.h"
#include "base/scope.h"
#include "sampler/sample_walker.h"
#include "sampler/stack_copy.h"
#include "sampler/thread_counters.h"
#include "sampler/thread_identity.h"

#include <search.h>
#include <string.h>

/* A new process is likely to exec, or to set its title, this soon. */
#define YOUNG_NS (2 * NS_PER_S)

#define LONGEST_COUNTED_PAST_NS (500 * NS_PER_MS)

/* A process in which a short-lived thread has ended is expected to start more for this long. */
#define SHORT_LIVES_LAST_NS NS_PER_S
enum { SHORT_LIFE_PERIODS = 5 };

/* The kernel adds up a process's `stat` under a lock that its threads need, so with more it is read at
 * checkpoints only. */
enum { FEW_THREADS = 100 };
enum { LISTING_PAUSE_FACTOR = 10, FLUSH_BYTES = 32 << 10 };

static uint64_t since_start(const struct thread_table *table, uint64_t time_ns)
{
    return table->started ? excess(time_ns, table->schedule.start_ns) : 0;
}

static int by_pid(const void *a, const void *b)
{
    return COMPARE(((const struct sampled_process *)a)->pid, ((const struct sampled_process *)b)->pid);
}

struct sampled_process *thread_table_find(const struct thread_table *table, pid_t pid)
{
    struct sampled_process **found = tfind(&(struct sampled_process){.pid = pid}, &table->by_pid, by_pid);
    return found ? *found : NULL;
}

static void activate_at(struct thread_table *table, struct sampled_thread *thread, uint64_t tick)
{
    struct sampled_process *process = thread->process;
    counters_read_all(thread);
    thread->is_active = true;
    *APPEND(process->active, process->active_count) = thread;
    process->has_several_active = process->active_count > 1;
    table->source->add_thread(table->source, thread, tick);
}

void thread_table_activate(struct thread_table *table, struct sampled_thread *thread)
{
    activate_at(table, thread, MAX(schedule_period_at(&table->schedule, monotonic_ns()), table->listed_tick));
}

static void remove_from(struct sampled_thread **threads, size_t *count, const struct sampled_thread *thread)
{
    size_t at = *count - 1;
    while (threads[at] != thread)
        at--;
    memmove(threads + at, threads + at + 1, (--*count - at) * sizeof(struct sampled_thread *));
}

static void deactivate(struct thread_table *table, struct sampled_thread *thread)
{
    remove_from(thread->process->active, &thread->process->active_count, thread);
    thread->process->has_several_active = thread->process->active_count > 1;
    thread->is_active = false;
    table->source->remove_thread(table->source, thread);
}

static bool locate_blocked(struct sampled_thread *thread, struct raw_sample *sample)
{
    struct blocked_at place;
    if (thread->counters.stat.state == 'R' || !thread_files_blocked(&thread->files, &place))
        return false;
    stop_history_note_wait(&thread->history, thread->files.pid, thread->files.tid, &place.call,
                           thread->counters.stat.state);
    *sample = (struct raw_sample){
        .kind = SAMPLE_SNAPSHOT,
        .thread = thread,
        .observation = {thread->id, activity_of(thread->counters.stat.state), .ticks = 1, .call = place.call,
                        .times = thread->counters.times},
        .snapshot.registers = arch_blocked_registers(&place),
        .cannot_stop = thread->counters.stat.state == 'D',
    };
    return true;
}

static void report_sample(struct thread_table *table, struct raw_sample *sample)
{
    /* A dump examines the locks itself. */
    if (!table->config->prompt_first_tick)
        lock_copies_send(&table->lock_copier, table->channel, sample);
    title_send_for_sample(table->channel, sample);
    sample_walker_report(table->walker, sample);
}

static void observe_blocked(struct thread_table *table, struct sampled_thread *const *threads, size_t count)
{
    SCOPED(free_memory) struct raw_sample *blocked = reallocate(NULL, count, sizeof *blocked);
    size_t blocked_count = 0;
    for (size_t i = 0; i < count; i++)
        blocked_count += locate_blocked(threads[i], &blocked[blocked_count]);
    sample_walker_copy_stacks(blocked, blocked_count);
    /* A walk takes so long that the next thread might move meanwhile. */
    bool has_moved[MOST_BATCHED_STACKS];
    for (size_t i = 0; i < blocked_count; i++) {
        struct sched_times times;
        if (table->config->kernel_frames && !raw_sample_read_kernel_stack(&blocked[i]))
            table->gaps |= GAP_KERNEL_STACK;
        has_moved[i] = !thread_files_times(&blocked[i].thread->files, &times) ||
                       !sched_times_equal(&times, &blocked[i].observation.times);
    }
    for (size_t i = 0; i < blocked_count; i++) {
        if (!has_moved[i])
            report_sample(table, &blocked[i]);
        raw_sample_clear(&blocked[i]);
    }
}

/* For the process's threads from index `first` on, which have just been added. Returns the next index. */
static size_t begin_sampling(struct thread_table *table, struct sampled_process *process, size_t first)
{
    if (!table->started && first < process->thread_count)
        observe_blocked(table, process->threads + first, process->thread_count - first);
    for (size_t i = first; i < process->thread_count; i++) {
        struct sampled_thread *thread = process->threads[i];
        if (table->started)
            thread_table_activate(table, thread);
        else if (!thread->stack_known || thread->hints.retake || table->config->freeze ||
                 thread->stays_active)
            activate_at(table, thread, 0);
        thread->files.keep_below[THREAD_FILE_SCHEDSTAT] = table->descriptor_limit / 2;
    }
    if (channel_backlog(table->channel) > FLUSH_BYTES)
        channel_flush(table->channel);
    return process->thread_count;
}

static struct sampled_thread *add_thread(struct thread_table *table, struct sampled_process *process,
                                         pid_t tid)
{
    /* Where the main thread's id comes back, an older thread has called exec and taken it. */
    bool may_be_new = table->started && !(tid == process->pid && process->leader_seen);
    struct sampled_thread *thread = NEW(struct sampled_thread);
    *thread = (struct sampled_thread){
        .process = process, .files = thread_files_for(process->pid, tid), .found_ns = monotonic_ns()};
    process->leader_seen |= tid == process->pid;
    if (!counters_open(thread, may_be_new ? process->joined_ns ?: table->start_since_boot_ns : UINT64_MAX)) {
        free(thread);
        return NULL;
    }
    thread->id = table->free_thread_id_count ? table->free_thread_ids[--table->free_thread_id_count]
                                             : table->next_thread_id++;
    thread->stays_active = table->spare_idle_rings > 0;
    table->spare_idle_rings -= thread->stays_active;
    const struct thread_totals *account = &thread->counters.account;
    names_send_thread(
        table->channel, thread,
        excess(since_start(table, thread->counters.seen_ns), account->run_ns + account->queued_ns));
    names_send_changes(table->channel, thread);
    process->idle_scan.floor_ns -= (int64_t)thread->counters.times.run_ns;
    if (!process->space)
        sample_walker_add_process(table->walker, process, tid);
    return thread;
}

static int by_tid(const void *a, const void *b)
{
    return COMPARE((*(struct sampled_thread *const *)a)->files.tid,
                   (*(struct sampled_thread *const *)b)->files.tid);
}

static void list_threads(struct thread_table *table, struct sampled_process *process)
{
    uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t known_count = process->thread_count, known = 0, begun = known_count;
    SCOPED(free_memory) int *tids = proc_threads(process->pid, &process->listed_count);
    /* By CPU time: a listing that was only preempted must not hide new threads for long. */
    process->list_after_ns = began_ns + LISTING_PAUSE_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    process->must_list = false;
    if (!process_has_its_id(process))
        return;
    for (size_t i = 0; i < process->listed_count; i++) {
        while (known < known_count && process->threads[known]->files.tid < tids[i])
            known++;
        if (known < known_count && process->threads[known]->files.tid == tids[i])
            continue;
        struct sampled_thread *thread = add_thread(table, process, tids[i]);
        if (thread)
            *APPEND(process->threads, process->thread_count) = thread;
        else
            process->must_list |= tids[i] != process->pid;
        if (table->started || process->thread_count - begun == MOST_BATCHED_STACKS)
            begun = begin_sampling(table, process, begun);
    }
    begin_sampling(table, process, begun);
    if (process->thread_count > known_count) {
        sort(process->threads, process->thread_count, sizeof(struct sampled_thread *), by_tid);
        table->changed_ns = table->started ? began_ns : 0;
    }
}

/* What it has used so far does not belong to the run. */
static void start_process_clock(struct sampled_process *process)
{
    process->clock_start_ns = process->has_clock ? clock_ns(process->clock) : 0;
    struct thread_stat stat;
    if (proc_process_stat(process->pid, &stat)) {
        process->user_start_ns = stat.user_ns;
        process->system_start_ns = stat.system_ns;
    }
}

/* One that is followed by name can take that name at any age, when the spans of its past have been written.
 */
static bool has_past_outside_run(const struct thread_table *table, const struct thread_stat *stat)
{
    return stat->start_ns + RUN_TIME_LAG_NS < table->start_since_boot_ns ||
           (table->config->followed_name &&
            stat->start_ns + LONGEST_COUNTED_PAST_NS < clock_ns(CLOCK_BOOTTIME));
}

void thread_table_add_process(struct thread_table *table, pid_t pid)
{
    struct thread_stat stat;
    if (thread_table_find(table, pid) || !proc_stat(pid, pid, &stat))
        return;
    struct sampled_process *process = NEW(struct sampled_process);
    *process = (struct sampled_process){
        .id = table->free_process_id_count ? table->free_process_ids[--table->free_process_id_count]
                                           : table->next_process_id++,
        .pid = pid,
        .start_ns = stat.start_ns,
        .found_ns = monotonic_ns(),
    };
    process->has_clock = clock_getcpuclockid(pid, &process->clock) == 0;
    if (table->started && has_past_outside_run(table, &stat)) {
        process->joined_ns = clock_ns(CLOCK_BOOTTIME);
        start_process_clock(process);
        process->reaped_start_ns = stat.reaped_ns;
    }
    *APPEND(table->processes, table->process_count) = process;
    if (!tsearch(process, &table->by_pid, by_pid))
        abort(); /* out of memory */
    names_send_process(table->channel, process, &stat);
    list_threads(table, process);
}

static void read_clock(struct sampled_process *process, bool with_split)
{
    uint64_t cpu_ns = process->has_clock ? excess(clock_ns(process->clock), process->clock_start_ns) : 0;
    /* Its threads' times are rounded down, and the difference would show as time that no sample met. */
    if (process->thread_count > 0 && process->threads[0]->files.coarse)
        cpu_ns = excess(cpu_ns, process->active_count * STAT_ROUNDING_NS);
    struct thread_stat stat;
    if (cpu_ns <= process->cpu_ns ||
        !(with_split ? proc_process_stat(process->pid, &stat)
                     : proc_stat(process->pid, process->pid, &stat)) ||
        stat.start_ns != process->start_ns)
        return;
    process->cpu_ns = cpu_ns;
    process->cpu_unsent = true;
    if (with_split) {
        process->user_ns = excess(stat.user_ns, process->user_start_ns);
        process->system_ns = excess(stat.system_ns, process->system_start_ns);
    }
}

void thread_table_start(struct thread_table *table, bool launched)
{
    table->started = true;
    table->changed_ns = launched ? monotonic_ns() : 0;
    table->start_since_boot_ns = clock_ns(CLOCK_BOOTTIME);
    for (size_t i = 0; i < table->process_count; i++) {
        struct sampled_process *process = table->processes[i];
        for (size_t k = 0; k < process->active_count; k++) {
            counters_read_all(process->active[k]);
            counters_restart(process->active[k], launched);
        }
        start_process_clock(process);
    }
    table->source->start(table->source);
}

static void remove_thread(struct thread_table *table, const struct raw_sample *last)
{
    struct sampled_thread *thread = last->thread;
    struct sampled_process *process = thread->process;
    /* One that was blocked has lived until about now. Of one that ran, we know only our last reading. */
    uint64_t end_ns =
        activity_lasts(last->observation.activity) ? excess(last->time_ns, table->schedule.period_ns / 2) : 0;
    struct wire_thread_end end = {thread->id, since_start(table, MAX(end_ns, thread->counters.seen_ns))};
    counters_send(thread, table->channel);
    CHANNEL_ADD(table->channel, WIRE_THREAD_END, end);
    if (++table->ended_thread_count > MOST_ENDED_THREADS || table->config->is_endless)
        *APPEND(table->free_thread_ids, table->free_thread_id_count) = thread->id;
    if (thread->counters.is_born_in_run && thread->files.tid != process->pid &&
        last->time_ns < thread->found_ns + SHORT_LIFE_PERIODS * table->schedule.period_ns)
        process->short_life_ns = last->time_ns;
    deactivate(table, thread);
    remove_from(process->threads, &process->thread_count, thread);
    table->spare_idle_rings += thread->stays_active;
    thread_files_close(&thread->files);
    free(thread);
    process->must_list = true;
    table->changed_ns = last->time_ns;
}

void thread_table_collect(struct thread_table *table)
{
    /* The source may add samples as fast as we walk them, and our other duties must not wait for ever. */
    uint64_t until_ns = monotonic_ns() + 100 * NS_PER_MS;
    for (struct raw_sample *sample;
         monotonic_ns() < until_ns && (sample = sample_queue_take(&table->queue));) {
        struct sampled_thread *thread = sample->thread;
        table->stops += sample->stopped;
        table->pause_ns += sample->pause_ns;
        counters_add_sample(sample);
        if (sample->kind == SAMPLE_GONE) {
            remove_thread(table, sample);
        } else if (sample->kind == SAMPLE_IDLE) {
            counters_read_all(thread);
            counters_send(thread, table->channel);
            deactivate(table, thread);
            /* It had come to rest just before renew_listed_functions(). */
            if (table->config->is_endless && thread->hints.retake)
                thread_table_activate(table, thread);
        } else {
            names_send_changes(table->channel, thread);
            report_sample(table, sample);
        }
        raw_sample_destroy(sample);
    }
}

static void send_cpu(struct thread_table *table, struct sampled_process *process, bool ended)
{
    read_clock(process, true);
    process->cpu_ns = MAX(process->cpu_ns, process->threads_cpu_ns);
    struct wire_process_cpu message = {process->id, ended, process->cpu_ns, process->user_ns,
                                       process->system_ns};
    if (ended || process->cpu_unsent)
        CHANNEL_ADD(table->channel, WIRE_PROCESS_CPU, message);
    process->cpu_unsent = false;
}

static void remove_process(struct thread_table *table, size_t index)
{
    struct sampled_process *process = table->processes[index];
    send_cpu(table, process, true);
    table->on_process_end(table->context, process);
    if (process->space)
        sample_walker_remove_process(table->walker, process);
    table->processes[index] = table->processes[--table->process_count];
    tdelete(process, &table->by_pid, by_pid);
    if (process->id >= (table->config->is_endless ? 1 : MOST_ENDED_PROCESSES))
        *APPEND(table->free_process_ids, table->free_process_id_count) = process->id;
    title_watch_clear(&process->title);
    free(process->threads);
    free(process->active);
    free(process);
}

/* By its samples, which come a pass late. A run of days saves the reads; a short one would rather meet each
 * new thread at once. */
static bool is_resting(const struct thread_table *table, struct sampled_process *process)
{
    bool has_run = process->threads_cpu_ns != process->updated_cpu_ns;
    process->updated_cpu_ns = process->threads_cpu_ns;
    return table->config->is_endless && !has_run;
}

/* The front keeps the stack of a blocked thread for as long as that waits, and so needs it with new frames.
 */
static void renew_listed_functions(struct thread_table *table)
{
    if (!sample_walker_renew_functions(table->walker, table->processes, table->process_count))
        return;
    for (size_t i = 0; i < table->process_count; i++) {
        struct sampled_process *process = table->processes[i];
        for (size_t k = 0; (process->python.instances || process->vm.address) && k < process->thread_count;
             k++) {
            process->threads[k]->hints.retake = true;
            if (!process->threads[k]->is_active)
                thread_table_activate(table, process->threads[k]);
        }
    }
}

void thread_table_update(struct thread_table *table)
{
    uint64_t now_ns = monotonic_ns();
    for (size_t i = table->process_count; i-- > 0;) {
        struct sampled_process *process = table->processes[i];
        for (size_t k = 0; k < process->active_count; k++)
            table->source->serve_thread(table->source, process->active[k]);
        /* Only a thread that runs can start another. */
        bool may_run = process->active_count > 0 && !is_resting(table, process);
        process->must_list |= may_run && proc_thread_count(process->pid) != process->listed_count;
        /* An exit takes the clock with it, and at a low rate the source's last reading is old. */
        if (process->must_list || (may_run && table->schedule.period_ns > 2 * RUN_TIME_LAG_NS))
            read_clock(process, process->thread_count <= FEW_THREADS);
        if (process->thread_count == 0 || (process->must_list && now_ns >= process->list_after_ns))
            list_threads(table, process);
        /* In an exec, or while short-lived threads replace each other, a living process can show none for a
         * moment. */
        if (process->thread_count == 0 && !process_is_alive(process))
            remove_process(table, i);
    }
    sample_walker_close_idle_modules(table->walker);
    if (table->config->is_endless)
        renew_listed_functions(table);
}

static bool has_short_lives(const struct sampled_process *process, uint64_t now_ns)
{
    return process->short_life_ns && now_ns < process->short_life_ns + SHORT_LIVES_LAST_NS;
}

bool thread_table_has_short_lives(const struct thread_table *table)
{
    uint64_t now_ns = monotonic_ns();
    for (size_t i = 0; i < table->process_count; i++)
        if (has_short_lives(table->processes[i], now_ns))
            return true;
    return false;
}

void thread_table_list_ahead(struct thread_table *table, uint64_t tick)
{
    uint64_t now_ns = monotonic_ns();
    table->listed_tick = tick;
    /* The count of its threads does not show that one has replaced another. */
    for (size_t i = 0; i < table->process_count; i++)
        if (has_short_lives(table->processes[i], now_ns) && now_ns >= table->processes[i]->list_after_ns)
            list_threads(table, table->processes[i]);
}

/* The front of an endless run drops old titles, so their limit is not for the whole run. */
static void forget_old_titles(struct thread_table *table)
{
    uint64_t now_ns = since_start(table, monotonic_ns());
    if (!table->config->is_endless || now_ns < table->titles_forgotten_ns + table->config->keep_ns)
        return;
    table->titles_forgotten_ns = now_ns;
    for (size_t i = 0; i < table->process_count; i++)
        title_watch_clear(&table->processes[i]->title);
}

void thread_table_send_accounts(struct thread_table *table)
{
    forget_old_titles(table);
    for (size_t i = 0; i < table->process_count; i++) {
        struct sampled_process *process = table->processes[i];
        /* Read first, so that the process never shows more time than its threads. */
        send_cpu(table, process, false);
        names_retry_command_line(table->channel, process);
        title_send_changes(table->channel, process);
        for (size_t k = 0; k < process->active_count; k++) {
            struct sampled_thread *thread = process->active[k];
            counters_read_all(thread);
            counters_send(thread, table->channel);
            names_send_changes(table->channel, thread);
            if (thread->files.tid == process->pid && monotonic_ns() - process->found_ns < YOUNG_NS)
                names_send_process(table->channel, process, &thread->counters.stat);
        }
    }
}

bool thread_table_has_observed_all(const struct thread_table *table)
{
    for (size_t i = 0; i < table->process_count; i++)
        for (size_t k = 0; k < table->processes[i]->active_count; k++)
            if (!table->processes[i]->active[k]->is_observed)
                return false;
    return true;
}
