#include "sampler/lock_copies.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "sampler/stack_copy.h"
#include "target/live/memory.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A round of a CPU worker is mostly over by then. */
#define ROUND_NS (300 * NS_PER_US)

bool raw_sample_is_current(const struct raw_sample *sample)
{
    struct sched_times times;
    return sample->observation.times.timeslices > 0 && thread_files_times(&sample->thread->files, &times) &&
           sched_times_equal(&times, &sample->observation.times);
}

/* The times of a thread that has been woken stay the same until it has had a CPU. */
static bool still_sleeps(const struct raw_sample *sample)
{
    struct thread_stat stat;
    return thread_files_stat(&sample->thread->files, &stat) && stat.state != 'R' &&
           raw_sample_is_current(sample);
}

/* Only spares the copies for idle threads, which mostly wait on 0. The front decides what a wait is. */
static uint64_t awaited_futex(const struct observation *observation)
{
    const struct syscall_entry *call = &observation->call;
    uint32_t command = (uint32_t)call->arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    bool may_be_lock =
        command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || (uint32_t)call->arguments[2] > 1;
    return observation->activity == ACTIVITY_BLOCKED && call->number == SYS_futex && may_be_lock
               ? call->arguments[0]
               : 0;
}

/* One copy serves all the samples that are older. */
static struct lock_copy copy_lock(struct lock_copier *copier, const struct raw_sample *sample,
                                  uint64_t address)
{
    const struct sampled_thread *thread = sample->thread;
    struct lock_copy *copy = &copier->last;
    if (copier->process == thread->process && copy->address == address &&
        copy->taken_ns > MAX(sample->time_ns, sample->snapshot.taken_ns))
        return *copy;
    copier->process = thread->process;
    *copy = (struct lock_copy){.address = address, .taken_ns = monotonic_ns()};
    struct stack_reader reader = {thread->files.pid, thread->files.tid, WALK_READ_TIMEOUT_NS};
    /* The page before the lock's may not be there. */
    size_t before = MIN(BEFORE_FUTEX, address % (uint64_t)getpagesize());
    if (before == BEFORE_FUTEX ||
        stack_read(&reader, address - BEFORE_FUTEX, copy->bytes, sizeof copy->bytes) == 0)
        stack_read(&reader, address - before, copy->bytes + BEFORE_FUTEX - before, before + AFTER_FUTEX);
    return *copy;
}

void lock_copies_send(struct lock_copier *copier, struct channel_writer *channel, struct raw_sample *sample)
{
    struct sampled_thread *thread = sample->thread;
    struct observation *observation = &sample->observation;
    /* A waiter that has been woken takes the lock only once it has a CPU. */
    if (observation->source == SOURCE_COUNTER || observation->activity == ACTIVITY_QUEUED)
        return;
    uint64_t left = thread->awaited_futex, awaited = thread->awaited_futex = awaited_futex(observation);
    if (!left && !awaited)
        return;
    struct lock_copies copies = {0};
    if (awaited) {
        copies.awaited = copy_lock(copier, sample, awaited);
        copies.still_waits = still_sleeps(sample);
        copier->missed_ns = copies.still_waits ? copier->missed_ns : monotonic_ns();
    }
    if (left && left != awaited)
        copies.left = copy_lock(copier, sample, left);
    observation->has_lock_copies = true;
    CHANNEL_ADD(channel, WIRE_LOCK_COPIES, copies);
}

uint64_t lock_copies_lag_ns(const struct lock_copier *copier, uint64_t now_ns)
{
    return copier->missed_ns && now_ns < copier->missed_ns + 10 * NS_PER_S ? ROUND_NS : 0;
}
