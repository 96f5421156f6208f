#include "sampler/thread_counters.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* The kernel brings a running thread's time up to date at its own tick, and gives a start time in such steps.
 */
#define LAG_NS (10 * NS_PER_MS)

static void take_times(struct watched_thread *thread, const struct sched_times *times, uint64_t at_ns)
{
    struct books *books = &thread->books;
    /* After an exec, the main thread's id shows another thread's counters. */
    uint64_t possible_ns =
        books->seen_ns ? excess(at_ns, books->seen_ns) + LAG_NS + STAT_ROUNDING_NS : UINT64_MAX;
    uint64_t run_ns = MIN(excess(times->run_ns, books->times.run_ns), possible_ns);
    books->account.run_ns += run_ns;
    thread->process->threads_cpu_ns += run_ns;
    books->account.queued_ns += excess(times->queued_ns, books->times.queued_ns);
    books->timeslices += excess(times->timeslices, books->times.timeslices);
    books->unsent |= !sched_times_equal(times, &books->times);
    thread->process->census.explained_ns += (int64_t)(times->run_ns - books->times.run_ns);
    books->times = *times;
    books->seen_ns = MAX(books->seen_ns, at_ns);
}

static void take_stat(struct books *books, const struct thread_stat *stat)
{
    books->account.user_ns += excess(stat->user_ns, books->stat.user_ns);
    books->account.system_ns += excess(stat->system_ns, books->stat.system_ns);
    books->account.minor_faults += excess(stat->minor_faults, books->stat.minor_faults);
    books->account.major_faults += excess(stat->major_faults, books->stat.major_faults);
    books->stat = *stat;
}

bool books_open(struct watched_thread *thread, uint64_t born_after_ns)
{
    struct thread_stat stat;
    struct sched_times times;
    if (!thread_files_times(&thread->files, &times) || !thread_files_stat(&thread->files, &stat))
        return false;
    take_times(thread, &times, monotonic_ns());
    take_stat(&thread->books, &stat);
    bool born = stat.start_ns + LAG_NS >= born_after_ns;
    thread->books.is_born_in_run = thread->books.counts_preemptions = born;
    if (!born)
        books_restart(thread, false);
    return true;
}

void books_restart(struct watched_thread *thread, bool launched)
{
    struct books *books = &thread->books;
    thread->process->threads_cpu_ns -= books->account.run_ns;
    books->account = (struct thread_account){0};
    books->account.minor_faults = launched ? books->stat.minor_faults : 0;
    books->account.major_faults = launched ? books->stat.major_faults : 0;
    books->timeslices = books->preemptions = 0;
    books->unsent = launched;
}

bool books_read_times(struct watched_thread *thread)
{
    struct sched_times times;
    if (!thread_files_times(&thread->files, &times))
        return false;
    take_times(thread, &times, monotonic_ns());
    return true;
}

void books_read_all(struct watched_thread *thread)
{
    struct books *books = &thread->books;
    struct thread_stat stat;
    /* `stat` first: it tells whether the id is still this thread's. */
    if (!thread_files_stat(&thread->files, &stat) || !books_read_times(thread))
        return;
    take_stat(books, &stat);
    if (books->counts_preemptions && !books->unsent)
        return;
    struct thread_status status;
    proc_status(thread->files.pid, thread->files.tid, &status);
    uint64_t preemptions = MAX(status.involuntary_switches, books->preemptions_read);
    books->preemptions += books->counts_preemptions ? preemptions - books->preemptions_read : 0;
    books->preemptions_read = preemptions;
    books->counts_preemptions = true;
}

void books_take_dispatch(const struct dispatch *dispatch)
{
    struct books *books = &dispatch->thread->books;
    books->account.held_ns += dispatch->held_ns;
    books->account.paused_ns += dispatch->pause_ns;
    /* One to stop and one to go on; a queued thread would have had the first anyway. */
    if (dispatch->stopped)
        books->our_timeslices += dispatch->observation.activity == ACTIVITY_QUEUED ? 1 : 2;
    books->our_timeslices += dispatch->call_stops + dispatch->was_probed;
    books->running_stops += dispatch->stopped && dispatch->observation.activity == ACTIVITY_RUNNING;
    books->running_stops += dispatch->was_probed;
    if (dispatch->kind == DISPATCH_GONE)
        return;
    /* We may have read newer values ourselves while it waited in the queue. */
    if (dispatch->times.run_ns >= books->times.run_ns &&
        dispatch->times.timeslices >= books->times.timeslices &&
        dispatch->times.queued_ns >= books->times.queued_ns)
        take_times(dispatch->thread, &dispatch->times, dispatch->time_ns);
    if (dispatch->stat.user_ns >= books->stat.user_ns && dispatch->stat.system_ns >= books->stat.system_ns &&
        dispatch->stat.minor_faults >= books->stat.minor_faults)
        take_stat(books, &dispatch->stat);
}

void books_send(struct watched_thread *thread, struct outbox *outbox)
{
    struct books *books = &thread->books;
    if (!books->unsent)
        return;
    uint64_t switches = excess(books->timeslices, books->our_timeslices);
    books->account.thread = thread->id;
    books->account.queued_is_unknown = thread->files.coarse;
    books->account.involuntary_switches = MIN(switches, excess(books->preemptions, books->running_stops));
    books->account.voluntary_switches = switches - books->account.involuntary_switches;
    books->unsent = false;
    OUTBOX_ADD(outbox, WIRE_ACCOUNT, books->account);
}
