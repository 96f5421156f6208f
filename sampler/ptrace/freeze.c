#include "sampler/ptrace/freeze.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/priority.h"
#include "sampler/ptrace/hold.h"
#include "sampler/ptrace/thread_state.h"

/* These count from the first request for a stop. A thread that takes longer to stop runs none of its own code
 * meanwhile: it is sampled when it does stop, and holds up no other. */
#define WAIT_FOR_NS (400 * NS_PER_US)
/* After that, all threads but the first are copied, which is quicker than a walk. */
#define WALK_FOR_NS (500 * NS_PER_US)
#define FAR_NS (20 * NS_PER_MS)

/* Timers and other processes can wake threads for ever. */
enum { MOST_PASSES = 8 };
/* The alarm may have rung for an earlier deadline. */
enum { MOST_TRIES = 4 };

struct freeze {
    struct follow **follows;
    size_t count;
    struct round *round;
    uint64_t start_ns; /* 0 while no thread has been asked to stop */
};

static bool is_awaited(const struct follow *follow, const struct round *round)
{
    return follow->tracee.phase == TRACEE_PENDING && follow->request.tick == round->tick;
}

static bool has_lasted(const struct freeze *freeze, uint64_t duration_ns)
{
    return freeze->start_ns && monotonic_ns() - freeze->start_ns >= duration_ns;
}

static bool has_stopped(struct follow *follow)
{
    struct thread_stat stat;
    return thread_files_stat(&follow->files, &stat) && stat.state == 't';
}

static void await_stop(const struct freeze *freeze, struct follow *follow)
{
    struct round *round = freeze->round;
    for (int tries = 0; tries < MOST_TRIES && is_awaited(follow, round); tries++) {
        bool is_late = has_lasted(freeze, WAIT_FOR_NS);
        if (is_late && !has_stopped(follow))
            return;
        /* A stop that has happened is collected at once, and the alarm must only not ring before that. */
        alarm_set(&round->tracer->alarm, is_late ? monotonic_ns() + FAR_NS : freeze->start_ns + WAIT_FOR_NS);
        if (tracer_await(round->tracer, &follow->tracee))
            hold_begin(follow, round);
    }
}

/* Whether all have stopped. */
static bool await_stops(const struct freeze *freeze)
{
    bool all = true;
    for (size_t i = 0; i < freeze->count; i++) {
        if (freeze->start_ns)
            await_stop(freeze, freeze->follows[i]);
        all &= freeze->follows[i]->tracee.phase != TRACEE_PENDING;
    }
    return all;
}

static void sample_and_release(struct freeze *freeze, bool all_are_held)
{
    struct round *round = freeze->round;
    round->in_place = all_are_held;
    for (size_t i = 0; i < freeze->count; i++) {
        if (freeze->follows[i]->draft) {
            hold_capture(freeze->follows[i], round);
            round->in_place &= !has_lasted(freeze, WALK_FOR_NS);
        }
    }
    round->in_place = false;
    for (size_t i = 0; i < freeze->count; i++)
        if (freeze->follows[i]->draft)
            hold_end(freeze->follows[i], round);
    freeze->start_ns = 0;
}

static void look(struct freeze *freeze, struct follow *follow)
{
    bool was_awaited = is_awaited(follow, freeze->round);
    follow->gone = follow->gone || look_at(follow, freeze->round) == LOOK_GONE;
    if (!freeze->start_ns && !was_awaited && is_awaited(follow, freeze->round))
        freeze->start_ns = monotonic_ns();
}

static int resting_first(const void *a, const void *b)
{
    return ((*(struct follow *const *)b)->whereabouts == WHEREABOUTS_RESTING) -
           ((*(struct follow *const *)a)->whereabouts == WHEREABOUTS_RESTING);
}

/* Every thread gets its look. Where those take too long, the threads that are held so far are released, and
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
        look(freeze, freeze->follows[i]);
    }
    return is_one_instant;
}

static void make_further_pass(struct freeze *freeze)
{
    for (size_t i = 0; i < freeze->count && !has_lasted(freeze, WAIT_FOR_NS); i++)
        look(freeze, freeze->follows[i]);
}

/* One running thread at least can be stopped from its own CPU next time. */
static void move_to_running_thread(struct follow *const *follows, size_t count, struct round *round)
{
    for (size_t i = 0; i < count; i++) {
        struct follow *follow = follows[(i + round->tick) % count];
        if (follow->whereabouts != WHEREABOUTS_RELEASED ||
            !thread_files_stat(&follow->files, &follow->stat) || follow_cpu(follow) == NO_CPU)
            continue;
        if (follow_cpu(follow) != round->cpu && priority_pin(follow_cpu(follow)))
            round->cpu = follow_cpu(follow);
        return;
    }
}

void freeze_round(struct follow **follows, size_t count, struct round *round)
{
    struct freeze freeze = {follows, count, round, 0};
    uint64_t changes = round->changes;
    /* Nobody need be held while those are looked at. */
    sort(follows, count, sizeof(struct follow *), resting_first);
    bool is_one_instant = make_first_pass(&freeze);
    bool all_are_held = await_stops(&freeze) && is_one_instant;
    for (int pass = 1; all_are_held && changes != round->changes && pass < MOST_PASSES; pass++) {
        changes = round->changes;
        make_further_pass(&freeze);
        all_are_held = await_stops(&freeze);
    }
    sample_and_release(&freeze, all_are_held);
    if (round->preempts)
        move_to_running_thread(follows, count, round);
}
