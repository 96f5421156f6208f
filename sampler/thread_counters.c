#include "sampler/thread_counters.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* AddressSanitizer and LeakSanitizer reserve this much at least, however they were linked. Few other programs
 * do. */
#define SANITIZER_BYTES (UINT64_C(4) << 40)

static void take_times(struct sampled_thread *thread, const struct sched_times *times, uint64_t at_ns)
{
    struct thread_counters *counters = &thread->counters;
    /* After an exec, the main thread's id shows another thread's counters. */
    uint64_t possible_ns = counters->seen_ns
                               ? excess(at_ns, counters->seen_ns) + RUN_TIME_LAG_NS + STAT_ROUNDING_NS
                               : UINT64_MAX;
    uint64_t run_ns = MIN(excess(times->run_ns, counters->times.run_ns), possible_ns);
    counters->account.run_ns += run_ns;
    thread->process->threads_cpu_ns += run_ns;
    counters->account.queued_ns += excess(times->queued_ns, counters->times.queued_ns);
    counters->timeslices += excess(times->timeslices, counters->times.timeslices);
    counters->unsent |= !sched_times_equal(times, &counters->times);
    thread->process->idle_scan.explained_ns += (int64_t)(times->run_ns - counters->times.run_ns);
    counters->times = *times;
    counters->seen_ns = MAX(counters->seen_ns, at_ns);
}

static void take_stat(struct sampled_thread *thread, const struct thread_stat *stat)
{
    struct thread_counters *counters = &thread->counters;
    thread->process->has_sanitizer = stat->mapped_bytes >= SANITIZER_BYTES;
    counters->account.user_ns += excess(stat->user_ns, counters->stat.user_ns);
    counters->account.system_ns += excess(stat->system_ns, counters->stat.system_ns);
    counters->account.minor_faults += excess(stat->minor_faults, counters->stat.minor_faults);
    counters->account.major_faults += excess(stat->major_faults, counters->stat.major_faults);
    counters->stat = *stat;
}

bool counters_open(struct sampled_thread *thread, uint64_t born_after_ns)
{
    struct thread_stat stat;
    struct sched_times times;
    if (!thread_files_times(&thread->files, &times) || !thread_files_stat(&thread->files, &stat))
        return false;
    take_times(thread, &times, monotonic_ns());
    take_stat(thread, &stat);
    bool born = stat.start_ns + RUN_TIME_LAG_NS >= born_after_ns;
    thread->counters.is_born_in_run = thread->counters.counts_preemptions = born;
    if (!born)
        counters_restart(thread, false);
    return true;
}

void counters_restart(struct sampled_thread *thread, bool launched)
{
    struct thread_counters *counters = &thread->counters;
    thread->process->threads_cpu_ns -= counters->account.run_ns;
    counters->account = (struct thread_totals){0};
    counters->account.minor_faults = launched ? counters->stat.minor_faults : 0;
    counters->account.major_faults = launched ? counters->stat.major_faults : 0;
    counters->timeslices = counters->preemptions = counters->known_switches = counters->known_involuntary = 0;
    counters->unsent = launched;
}

bool counters_read_times(struct sampled_thread *thread)
{
    struct sched_times times;
    if (!thread_files_times(&thread->files, &times))
        return false;
    take_times(thread, &times, monotonic_ns());
    return true;
}

static uint64_t own_switches(const struct thread_counters *counters)
{
    return excess(counters->timeslices, counters->our_timeslices);
}

void counters_read_all(struct sampled_thread *thread)
{
    struct thread_counters *counters = &thread->counters;
    struct thread_stat stat;
    /* `stat` first: it tells whether the id is still this thread's. */
    if (!thread_files_stat(&thread->files, &stat) || !counters_read_times(thread))
        return;
    take_stat(thread, &stat);
    if (counters->counts_preemptions && !counters->unsent)
        return;
    struct thread_status status;
    if (!proc_status(thread->files.pid, thread->files.tid, &status))
        return;
    thread->has_seccomp = status.has_seccomp;
    uint64_t preemptions = MAX(status.involuntary_switches, counters->preemptions_read);
    counters->preemptions += counters->counts_preemptions ? preemptions - counters->preemptions_read : 0;
    counters->preemptions_read = preemptions;
    counters->counts_preemptions = true;
    counters->known_switches = own_switches(counters);
    counters->known_involuntary =
        MIN(counters->known_switches, excess(counters->preemptions, counters->running_stops));
}

void counters_add_sample(struct raw_sample *sample)
{
    struct thread_counters *counters = &sample->thread->counters;
    counters->account.held_ns += sample->held_ns;
    counters->account.paused_ns += sample->pause_ns;
    /* One to stop and one to go on; a queued thread would have had the first anyway. */
    if (sample->stopped)
        counters->our_timeslices += sample->observation.activity == ACTIVITY_QUEUED ? 1 : 2;
    counters->our_timeslices += sample->call_stops + sample->was_probed;
    counters->running_stops += sample->stopped && sample->observation.activity == ACTIVITY_RUNNING;
    counters->running_stops += sample->was_probed;
    if (sample->kind == SAMPLE_GONE)
        return;
    /* We may have read newer values ourselves while it waited in the queue. */
    if (sample->times.run_ns >= counters->times.run_ns &&
        sample->times.timeslices >= counters->times.timeslices &&
        sample->times.queued_ns >= counters->times.queued_ns)
        take_times(sample->thread, &sample->times, sample->time_ns);
    if (sample->stat.user_ns >= counters->stat.user_ns &&
        sample->stat.system_ns >= counters->stat.system_ns &&
        sample->stat.minor_faults >= counters->stat.minor_faults)
        take_stat(sample->thread, &sample->stat);
    if (sample->observation.activity == ACTIVITY_RUNNING && sample->times.timeslices > 0 &&
        !sample->thread->files.coarse)
        sample->observation.asleep_ns = excess(
            sample->time_ns, sample->times.run_ns + sample->times.queued_ns + counters->account.held_ns);
    if (sample->stopped && sample->was_probed)
        sample->observation.run_ns =
            excess(counters->account.run_ns, excess(counters->times.run_ns, sample->times.run_ns));
}

void counters_send(struct sampled_thread *thread, struct channel_writer *channel)
{
    struct thread_counters *counters = &thread->counters;
    if (!counters->unsent)
        return;
    uint64_t switches = own_switches(counters);
    counters->account.queued_is_unknown = thread->files.coarse;
    /* A thread that has ended takes `status` with it. Its last switches are divided like the earlier ones, if
     * those are the most. */
    counters->account.involuntary_switches =
        switches > 2 * counters->known_switches
            ? counters->known_involuntary
            : fraction(switches, counters->known_involuntary, counters->known_switches);
    counters->account.voluntary_switches = switches - counters->account.involuntary_switches;
    counters->unsent = false;
    struct wire_account message = {thread->id, counters->account};
    CHANNEL_ADD(channel, WIRE_ACCOUNT, message);
}
