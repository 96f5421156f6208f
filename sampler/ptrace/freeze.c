#include "sampler/ptrace/freeze.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/priority.h"

/* These count from the first request for a stop, and keep the pause under a millisecond. A thread that takes
 * longer to stop runs none of its own code meanwhile: it is sampled when it does stop, and holds up no other.
 */
#define WAIT_FOR_NS (400 * NS_PER_US)
/* After that, all threads but the first are copied, which is quicker than a walk. */
#define WALK_FOR_NS (500 * NS_PER_US)
/* Only has to be longer than it takes to collect a stop that has already happened. */
#define FAR_NS (20 * NS_PER_MS)

/* Timers and other processes can wake threads for ever. */
enum { MOST_PASSES = 8 };
/* The alarm may have rung for an earlier deadline. */
enum { MOST_TRIES = 4 };

struct freeze {
    struct thread_sampler **samplers;
    size_t count;
    struct round *round;
    uint64_t start_ns; /* 0 while no thread has been asked to stop */
};

static bool is_awaited(const struct thread_sampler *sampler, const struct round *round)
{
    return sampler->tracee.phase == TRACEE_PENDING && sampler->state.stop.tick == round->tick.number;
}

static bool has_lasted(const struct freeze *freeze, uint64_t duration_ns)
{
    return freeze->start_ns && monotonic_ns() - freeze->start_ns >= duration_ns;
}

static bool has_stopped(struct thread_sampler *sampler)
{
    struct thread_stat stat;
    return thread_files_stat(&sampler->files, &stat) && stat.state == 't';
}

static void await_stop(const struct freeze *freeze, struct thread_sampler *sampler)
{
    struct round *round = freeze->round;
    for (int tries = 0; tries < MOST_TRIES && is_awaited(sampler, round); tries++) {
        bool is_late = has_lasted(freeze, WAIT_FOR_NS);
        if (is_late && !has_stopped(sampler))
            return;
        /* A stop that has happened is collected at once, and the alarm must only not ring before that. */
        alarm_set(&round->tracer->alarm, is_late ? monotonic_ns() + FAR_NS : freeze->start_ns + WAIT_FOR_NS);
        if (tracer_await(round->tracer, &sampler->tracee))
            thread_sampler_note_stop(sampler, round);
    }
}

/* Whether all have stopped. */
static bool await_stops(const struct freeze *freeze)
{
    bool all = true;
    for (size_t i = 0; i < freeze->count; i++) {
        if (freeze->start_ns)
            await_stop(freeze, freeze->samplers[i]);
        all &= freeze->samplers[i]->tracee.phase != TRACEE_PENDING;
    }
    return all;
}

static void sample_and_release(struct freeze *freeze, bool all_are_held)
{
    struct round *round = freeze->round;
    round->in_place = all_are_held;
    for (size_t i = 0; i < freeze->count; i++) {
        if (freeze->samplers[i]->held_sample) {
            thread_sampler_capture(freeze->samplers[i], round);
            round->in_place &= !has_lasted(freeze, WALK_FOR_NS);
        }
    }
    round->in_place = false;
    for (size_t i = 0; i < freeze->count; i++)
        if (freeze->samplers[i]->held_sample)
            thread_sampler_release(freeze->samplers[i], round);
    freeze->start_ns = 0;
}

static void decide(struct freeze *freeze, struct thread_sampler *sampler)
{
    bool was_awaited = is_awaited(sampler, freeze->round);
    sampler->is_gone = sampler->is_gone || thread_sampler_tick(sampler, freeze->round) == TICK_GONE;
    if (!freeze->start_ns && !was_awaited && is_awaited(sampler, freeze->round))
        freeze->start_ns = monotonic_ns();
}

static int blocked_first(const void *a, const void *b)
{
    return ((*(struct thread_sampler *const *)b)->state.position == POSITION_BLOCKED) -
           ((*(struct thread_sampler *const *)a)->state.position == POSITION_BLOCKED);
}

/* Every thread is decided on. Where that takes too long, the threads that are held so far are released, and
 * the result is false. */
static bool make_first_pass(struct freeze *freeze)
{
    bool is_one_instant = true;
    for (size_t i = 0; i < freeze->count; i++) {
        if (has_lasted(freeze, WAIT_FOR_NS)) {
            await_stops(freeze);
            sample_and_release(freeze, false);
            is_one_instant = false;
        }
        decide(freeze, freeze->samplers[i]);
    }
    return is_one_instant;
}

static void make_further_pass(struct freeze *freeze)
{
    for (size_t i = 0; i < freeze->count && !has_lasted(freeze, WAIT_FOR_NS); i++)
        decide(freeze, freeze->samplers[i]);
}

/* One running thread at least can be stopped from its own CPU next time. */
static void move_to_running_thread(struct thread_sampler *const *samplers, size_t count, struct round *round)
{
    for (size_t i = 0; i < count; i++) {
        struct thread_sampler *sampler = samplers[(i + round->tick.number) % count];
        int cpu = sampler->state.position == POSITION_RELEASED ? thread_sampler_find_cpu(sampler) : NO_CPU;
        if (cpu == NO_CPU)
            continue;
        if (cpu != round->tick.cpu && priority_pin(cpu))
            round->tick.cpu = cpu;
        return;
    }
}

void freeze_round(struct thread_sampler **samplers, size_t count, struct round *round)
{
    struct freeze freeze = {samplers, count, round, 0};
    uint64_t changes = round->changes;
    /* No thread need be held while the blocked ones are read. */
    sort(samplers, count, sizeof(struct thread_sampler *), blocked_first);
    bool is_one_instant = make_first_pass(&freeze);
    bool all_are_held = await_stops(&freeze) && is_one_instant;
    for (int pass = 1; all_are_held && changes != round->changes && pass < MOST_PASSES; pass++) {
        changes = round->changes;
        make_further_pass(&freeze);
        all_are_held = await_stops(&freeze);
    }
    sample_and_release(&freeze, all_are_held);
    if (round->tick.preempts)
        move_to_running_thread(samplers, count, round);
}
