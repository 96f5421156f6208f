#include "aggregate/idle_threads.h"

#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/scope.h"

enum { MAIN_WAIT_PERCENT = 95, IDLE_CPU_PER_MILLE = 5, ALL_IDLE_CPU_PERCENT = 2 };

struct thread_time {
    uint64_t wall_ns, cpu_ns, queued_ns, main_wait_ns;
};

/* The time of waits that differ only in the kernel's frames, or in their contexts. */
struct joined_waits {
    struct intern_table stacks, waits;
    uint64_t *wall_ns;
    uint32_t count;
};

static void joined_waits_clear(struct joined_waits *joined)
{
    intern_clear(&joined->stacks);
    intern_clear(&joined->waits);
    free(joined->wall_ns);
}

/* Returns the wait's time so far. */
static uint64_t join_wait(struct joined_waits *joined, const struct profile *profile,
                          const struct tally *tally)
{
    struct stack user = stack_user_part(profile, &profile->stacks[tally->stack]);
    uint32_t key[] = {tally->thread, tally->state,
                      intern(&joined->stacks, user.locations, user.depth * sizeof *user.locations, NULL)};
    uint32_t id = intern(&joined->waits, key, sizeof key, NULL);
    if (id >= joined->count)
        *APPEND(joined->wall_ns, joined->count) = 0;
    return joined->wall_ns[id] += tally->weight.wall_ns;
}

static struct thread_time *sum_by_thread(const struct profile *profile)
{
    SCOPED(joined_waits_clear) struct joined_waits joined = {0};
    bool must_join = profile_has_kernel(profile) || profile->contexts.count > 0;
    struct thread_time *times = allocate(profile->thread_count, sizeof *times);
    for (const struct tally *at = profile->tallies; at < profile->tallies + profile->tally_count; at++) {
        struct thread_time *time = &times[at->thread];
        time->wall_ns += at->weight.wall_ns;
        time->cpu_ns += at->weight.cpu_ns;
        if (at->state == STATE_RUNNING || at->state == STATE_RUNNABLE)
            time->queued_ns += at->weight.wall_ns - at->weight.cpu_ns;
        else if (at->weight.samples > 0) {
            uint64_t wait_ns = must_join ? join_wait(&joined, profile, at) : at->weight.wall_ns;
            time->main_wait_ns = MAX(time->main_wait_ns, wait_ns);
        }
    }
    return times;
}

void mark_busy_threads(struct profile *profile)
{
    SCOPED(free_memory) struct thread_time *times = sum_by_thread(profile);
    uint64_t all_cpu_ns = 0, idle_cpu_ns = 0;
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct thread_time *time = &times[id];
        /* On a busy machine a thread may wait long for a CPU, only to reach its wait. */
        uint64_t own_ns = time->wall_ns - MIN(time->queued_ns, time->wall_ns / 2);
        profile->threads[id].ran |= time->main_wait_ns < own_ns / 100 * MAIN_WAIT_PERCENT ||
                                    time->cpu_ns > time->wall_ns / 1000 * IDLE_CPU_PER_MILLE;
        all_cpu_ns += time->cpu_ns;
        idle_cpu_ns += profile->threads[id].ran ? 0 : time->cpu_ns;
    }
    /* A large pool can do real work although each of its threads does next to none. */
    bool adds_up = idle_cpu_ns > MAX(all_cpu_ns / 100 * ALL_IDLE_CPU_PERCENT,
                                     profile->run.duration_ns / 1000 * IDLE_CPU_PER_MILLE);
    for (uint32_t id = 0; adds_up && id < profile->thread_count; id++)
        profile->threads[id].ran |= times[id].cpu_ns > 0;
}
