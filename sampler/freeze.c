#include "sampler/freeze.h"

#include "base/clock.h"
#include "sampler/hold.h"
#include "sampler/look.h"
#include "sampler/priority.h"
#include "sampler/walker.h"

/* A thread that takes longer to stop is sampled when it does, and holds up no other. */
#define STOP_WITHIN_NS (50 * NS_PER_MS)
#define CHECK_EVERY_NS (2 * NS_PER_MS)

/* Timers and other processes can wake threads for ever. */
enum { MOST_PASSES = 8 };

/* False if it is no use waiting for more. */
static bool await_stop(struct follow *follow, struct round *round, uint64_t deadline_ns)
{
    while (follow->tracee.phase == TRACEE_PENDING && follow->request.tick == round->tick) {
        alarm_set_within(&round->tracer->alarm, CHECK_EVERY_NS);
        if (tracer_await(round->tracer, &follow->tracee))
            hold_begin(follow, round);
        else if (monotonic_ns() >= deadline_ns || tracer_has_dead_tracee(round->tracer))
            return false;
        else
            tracee_interrupt_again(&follow->tracee);
    }
    return true;
}

/* Whether another pass is needed and worth it. */
static bool make_pass(struct follow *const *follows, size_t count, struct round *round, uint64_t deadline_ns)
{
    uint64_t changes = round->changes;
    for (size_t i = 0; i < count; i++)
        follows[i]->gone = look_at(follows[i], round) == LOOK_GONE;
    for (size_t i = 0; i < count; i++)
        if (!await_stop(follows[i], round, deadline_ns))
            return false;
    return changes != round->changes && monotonic_ns() < deadline_ns;
}

/* One running thread at least can be stopped from its own CPU next time. */
static void move_to_running_thread(struct follow *const *follows, size_t count, struct round *round)
{
    for (size_t i = 0; i < count; i++) {
        struct follow *follow = follows[(i + round->tick) % count];
        if (follow->whereabouts != WHEREABOUTS_RELEASED || !task_stat(&follow->task, &follow->stat) ||
            follow_cpu(follow) == NO_CPU)
            continue;
        if (follow_cpu(follow) != round->cpu && priority_pin(follow_cpu(follow)))
            round->cpu = follow_cpu(follow);
        return;
    }
}

void freeze_round(struct follow *const *follows, size_t count, struct round *round)
{
    walker_reserve(round->walker);
    uint64_t deadline_ns = monotonic_ns() + STOP_WITHIN_NS;
    for (int pass = 1; make_pass(follows, count, round, deadline_ns) && pass < MOST_PASSES; pass++)
        continue;
    for (size_t i = 0; i < count; i++)
        if (follows[i]->draft)
            hold_capture(follows[i], round);
    for (size_t i = 0; i < count; i++)
        if (follows[i]->draft)
            hold_end(follows[i], round);
    walker_unreserve(round->walker);
    if (round->preempts)
        move_to_running_thread(follows, count, round);
}
