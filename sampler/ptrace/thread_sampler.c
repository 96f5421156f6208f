#include "sampler/ptrace/thread_sampler.h"

#include "base/clock.h"
#include "base/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>

struct follow *follow_create(struct sampled_thread *thread, uint64_t first_tick)
{
    struct follow *follow = NEW(struct follow);
    *follow = (struct follow){
        .tracee = {.pid = thread->files.pid, .tid = thread->files.tid, .history = thread->history},
        .thread = thread,
        .files = thread_files_for(thread->files.pid, thread->files.tid),
        .stat = thread->counters.stat,
        .times = thread->counters.times,
        .may_have_slept = true,
        .asleep_times = thread->counters.times,
        .standing = thread->stack_known,
        .has_queued = true,
        .is_from_start = !thread->counters.is_born_in_run,
        .has_woken = thread->stack_known,
        .next_tick = first_tick,
        .forwarded_tick = UINT64_MAX,
        .moved_ns = monotonic_ns(),
    };
    follow->asleep_ns = follow->blocked_ns = follow->sampled_ns = follow->moved_ns;
    follow->files.start_ns = thread->files.start_ns;
    follow->files.coarse = thread->files.coarse;
    return follow;
}

void follow_destroy(struct follow *follow)
{
    follow->thread->history = follow->tracee.history;
    thread_files_close(&follow->files);
    free(follow);
}

bool follow_is_realtime(const struct follow *follow)
{
    int policy = follow->stat.policy;
    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

int follow_cpu(const struct follow *follow)
{
    return follow_is_realtime(follow) || follow->detour.taken ? NO_CPU : follow->stat.cpu;
}

bool follow_is_local(const struct follow *follow, const struct round *round)
{
    return round->cpu != NO_CPU && follow_cpu(follow) == round->cpu;
}

bool follow_is_at(const struct follow *follow, const struct blocked_at *place)
{
    return place->sp == follow->place.sp && place->pc == follow->place.pc;
}

void follow_recall_call(const struct follow *follow, struct blocked_at *place)
{
    if (place->call.number == SYS_restart_syscall && follow_is_at(follow, place))
        place->call.number = follow->place.call.number;
}

struct raw_sample *follow_dispatch(const struct follow *follow, const struct round *round,
                                   enum activity activity)
{
    struct raw_sample *sample = NEW(struct raw_sample);
    *sample = (struct raw_sample){
        .kind = SAMPLE_NO_STACK,
        .thread = follow->thread,
        .observation = {.thread = follow->thread->id,
                        .activity = activity,
                        .tick = round->tick,
                        .ticks = 1,
                        .skipped_ticks = (uint32_t)round->skipped_ticks,
                        .remote = !follow_is_local(follow, round),
                        .call = follow->place.call},
        .time_ns = round->woke_ns,
        .times = follow->times,
        .stat = follow->stat,
    };
    return sample;
}

void follow_report(struct follow *follow, const struct round *round, struct raw_sample *sample)
{
    sample->pause_ns += follow->resuming_ns;
    follow->resuming_ns = 0;
    sample->was_probed = follow->was_probed;
    follow->was_probed = false;
    sample->call_stops = follow->tracee.call_stops - follow->reported_call_stops;
    sample->held_ns += sample->call_stops * CALL_STOP_NS;
    follow->reported_call_stops = follow->tracee.call_stops;
    follow->standing = activity_lasts(sample->observation.activity);
    sample_queue_add(round->queue, sample);
}

enum activity activity_of(char state)
{
    switch (state) {
    case 'R':
        return ACTIVITY_RUNNING;
    case 'D':
        return ACTIVITY_DISK;
    case 'T':
    case 't':
        return ACTIVITY_STOPPED;
    default:
        return ACTIVITY_BLOCKED;
    }
}
