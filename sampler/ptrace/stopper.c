#include "sampler/ptrace/stopper.h"

#include "base/memory.h"
#include "base/timed_task.h"
#include "sampler/priority.h"
#include "sampler/ptrace/contention.h"
#include "sampler/ptrace/freeze.h"
#include "sampler/ptrace/hold.h"
#include "sampler/ptrace/thread_state.h"

/* A round that is due at once still waits this long, so that it is our own timer that wakes us. */
#define LEAST_SLEEP_NS (40 * NS_PER_US)
#define LATE_NS (200 * NS_PER_US)
#define BURST_NS (20 * NS_PER_MS)
#define LONGEST_REST_NS (250 * NS_PER_MS)
#define BACKED_UP_REST_NS (5 * NS_PER_MS)
#define NO_TICK UINT64_MAX

enum {
    LINGER_TICKS = 20,      /* a thread that has left this CPU is likely to come back */
    MOST_CPU_PERCENT = 15,  /* of the CPU that we share with the target */
    MOST_BACKLOG = 8 << 20, /* bytes of snapshots that wait to be walked */
    STACK_SIZE = 1 << 20,
};

struct stopper {
    struct cpu_workers *workers;
    struct tracer tracer;
    struct round round;
    struct follow **follows;
    size_t count;
    uint64_t due_ns;       /* of the next round, or 0 */
    uint64_t probe_end_ns; /* when the present round goes on, or 0 */
    uint64_t busy_tick;    /* the last at which it had a thread */
    uint64_t rested_ns;    /* by then, the CPU time used so far is within its share */
    uint64_t rest_tick;    /* at which the present rest began, or 0 */
    uint64_t cpu_used_ns, frozen_ns;

    pthread_mutex_t lock; /* for the rest */
    struct follow **arrivals;
    size_t arrival_count;
    uint64_t next_tick; /* or NO_TICK */
    bool listening;
};

void stopper_wake(struct stopper *stopper)
{
    pthread_mutex_lock(&stopper->lock);
    if (stopper->listening)
        alarm_ring(&stopper->tracer.alarm);
    pthread_mutex_unlock(&stopper->lock);
}

void stopper_adopt(struct stopper *stopper, struct follow *follow)
{
    pthread_mutex_lock(&stopper->lock);
    *APPEND(stopper->arrivals, stopper->arrival_count) = follow;
    bool sooner = follow->next_tick < stopper->next_tick;
    pthread_mutex_unlock(&stopper->lock);
    if (sooner)
        stopper_wake(stopper);
}

static void plan_round(struct stopper *stopper, uint64_t tick, uint64_t now_ns)
{
    const struct tick_schedule *schedule = &stopper->workers->schedule;
    stopper->next_tick = tick;
    stopper->due_ns = tick == NO_TICK ? 0 : MAX(schedule_tick_time(schedule, tick), now_ns + LEAST_SLEEP_NS);
}

static void take_arrivals(struct stopper *stopper, uint64_t now_ns)
{
    pthread_mutex_lock(&stopper->lock);
    for (size_t i = 0; i < stopper->arrival_count; i++) {
        struct follow *follow = stopper->arrivals[i];
        *APPEND(stopper->follows, stopper->count) = follow;
        if (follow->next_tick < stopper->next_tick)
            plan_round(stopper, follow->next_tick, now_ns);
    }
    stopper->arrival_count = 0;
    pthread_mutex_unlock(&stopper->lock);
}

static void give_back(struct stopper *stopper, struct follow *follow, enum raw_sample_kind kind)
{
    if (follow->tracee.phase != TRACEE_FREE)
        tracer_abandon(&stopper->tracer, &follow->tracee);
    struct raw_sample *sample = follow_dispatch(follow, &stopper->round, ACTIVITY_UNKNOWN);
    sample->kind = kind;
    sample_queue_add(&stopper->workers->queue, sample);
}

/* Returns whether the thread is still this stopper's. */
static bool visit(struct stopper *stopper, struct follow *follow)
{
    uint64_t tick = stopper->round.tick;
    enum look_outcome outcome = follow->gone ? LOOK_GONE : LOOK_DONE;
    if (follow->next_tick > tick)
        return true;
    if (!stopper->round.freeze)
        outcome = look_at(follow, &stopper->round);
    follow->next_tick = tick + 1;
    /* Only its tracer's word that it has died may end a repair. */
    if (follow->tracee.phase == TRACEE_FINISHING)
        return true;
    if (outcome == LOOK_ELSEWHERE) {
        /* It gets one more try for this tick, from there. */
        follow->next_tick -= follow->forwarded_tick != tick;
        follow->forwarded_tick = tick;
        cpu_workers_assign(stopper->workers, follow);
    } else if (outcome != LOOK_DONE) {
        give_back(stopper, follow, outcome == LOOK_IDLE ? SAMPLE_IDLE : SAMPLE_GONE);
    }
    return outcome == LOOK_DONE;
}

/* How long to take no samples, so that the target keeps its CPU and our queues stay bounded. */
static uint64_t rest_needed_ns(struct stopper *stopper, uint64_t now_ns)
{
    struct cpu_workers *workers = stopper->workers;
    uint64_t used_ns =
        stopper->round.freeze ? stopper->frozen_ns : clock_ns(CLOCK_THREAD_CPUTIME_ID) + timed_task_cpu_ns();
    uint64_t earned_ns = (used_ns - stopper->cpu_used_ns) * 100 / MOST_CPU_PERCENT;
    stopper->cpu_used_ns = used_ns;
    /* Waking up to find that we must rest costs time too, and must not prolong the rest. */
    if (!stopper->rest_tick)
        stopper->rested_ns =
            MAX(stopper->rested_ns, stopper->round.woke_ns) + MIN(earned_ns, LONGEST_REST_NS);
    bool backed_up = workers->queue.bytes > MOST_BACKLOG || workers->congested;
    uint64_t rest_ns = MAX(excess(stopper->rested_ns, now_ns + BURST_NS), backed_up ? BACKED_UP_REST_NS : 0);
    if (rest_ns)
        workers->slowed = true;
    return rest_ns;
}

static uint64_t next_waking_ns(const struct stopper *stopper)
{
    return stopper->probe_end_ns ?: stopper->due_ns;
}

static void set_alarm(struct stopper *stopper, uint64_t now_ns)
{
    uint64_t timeout_ns = tracer_enforce_timeouts(&stopper->tracer, now_ns);
    alarm_set(&stopper->tracer.alarm, stopper->due_ns ? MIN(next_waking_ns(stopper), timeout_ns) : 0);
    if (stopper->probe_end_ns)
        return;
    uint64_t following_ns =
        stopper->due_ns ? schedule_tick_time(&stopper->workers->schedule, stopper->next_tick + 1) : 0;
    alarm_foresee(&stopper->tracer.alarm, following_ns > stopper->due_ns ? following_ns : 0);
}

static void sample_all(struct stopper *stopper, uint64_t now_ns)
{
    if (stopper->round.freeze) {
        freeze_round(stopper->follows, stopper->count, &stopper->round);
        stopper->frozen_ns += monotonic_ns() - now_ns;
    } else {
        set_alarm(stopper, now_ns);
    }
    size_t kept = 0;
    for (size_t i = 0; i < stopper->count; i++)
        if (visit(stopper, stopper->follows[i]))
            stopper->follows[kept++] = stopper->follows[i];
    stopper->count = kept;
}

/* After a probe: the round's second waking. */
static void resume_round(struct stopper *stopper, uint64_t now_ns)
{
    stopper->probe_end_ns = 0;
    stopper->round.woke_ns = now_ns;
    sample_all(stopper, now_ns);
}

static void run_round(struct stopper *stopper, uint64_t now_ns)
{
    struct cpu_workers *workers = stopper->workers;
    uint64_t planned = stopper->next_tick, tick = planned;
    if (now_ns - stopper->due_ns > workers->schedule.period_ns)
        tick = MAX(planned + 1, schedule_tick_after(&workers->schedule, now_ns)) - 1;
    uint64_t rest_ns = stopper->count > 0 ? rest_needed_ns(stopper, now_ns) : 0;
    uint64_t next =
        rest_ns ? MAX(tick + 1, schedule_tick_after(&workers->schedule, now_ns + rest_ns)) : tick + 1;
    if (stopper->count > 0) {
        stopper->busy_tick = tick;
        cpu_workers_note_missed(workers, planned, rest_ns ? next : tick);
    }
    stopper->round.tick = tick;
    stopper->round.woke_ns = now_ns;
    stopper->round.late = now_ns - stopper->due_ns > LATE_NS;
    stopper->round.skipped_ticks = stopper->rest_tick ? excess(tick, stopper->rest_tick) : 0;
    stopper->rest_tick = rest_ns ? stopper->rest_tick ?: tick : 0;

    pthread_mutex_lock(&stopper->lock);
    bool parks = tick > stopper->busy_tick + LINGER_TICKS && stopper->arrival_count == 0;
    plan_round(stopper, parks ? NO_TICK : next, now_ns);
    pthread_mutex_unlock(&stopper->lock);
    if (stopper->count == 0 || rest_ns)
        return;
    stopper->round.probed = contention_probe(stopper->follows, stopper->count, &stopper->round,
                                             CPU_COUNT(&workers->allowed_cpus));
    if (stopper->round.probed)
        stopper->probe_end_ns = monotonic_ns() + LEAST_SLEEP_NS;
    else
        sample_all(stopper, now_ns);
}

/* A released thread often wakes on another CPU. Finding that out now saves a detour at the next tick. */
static void follow_to_next_cpu(struct stopper *stopper, struct follow *follow)
{
    if (stopper->round.takes_any_thread || follow->tracee.phase != TRACEE_FREE ||
        !thread_files_stat(&follow->files, &follow->stat) || follow_cpu(follow) == stopper->round.cpu)
        return;
    for (size_t i = 0; i < stopper->count; i++)
        if (stopper->follows[i] == follow)
            stopper->follows[i] = stopper->follows[--stopper->count];
    cpu_workers_assign(stopper->workers, follow);
}

static void publish_counts(struct stopper *stopper)
{
    struct repair_counts *counts = &stopper->tracer.counts;
    if (counts->repaired || counts->disturbed) {
        stopper->workers->repaired_calls += counts->repaired;
        stopper->workers->disturbed_calls += counts->disturbed;
        *counts = (struct repair_counts){0};
    }
}

static void work(struct stopper *stopper)
{
    struct cpu_workers *workers = stopper->workers;
    for (uint64_t now_ns; !*workers->ending && (now_ns = monotonic_ns()) < workers->schedule.end_ns;) {
        take_arrivals(stopper, now_ns);
        if (next_waking_ns(stopper) && now_ns >= next_waking_ns(stopper)) {
            (stopper->probe_end_ns ? resume_round : run_round)(stopper, now_ns);
            now_ns = monotonic_ns();
        }
        set_alarm(stopper, now_ns);
        struct tracee *held = tracer_next_stop(&stopper->tracer);
        if (held) {
            hold_sample(follow_of(held), &stopper->round);
            follow_to_next_cpu(stopper, follow_of(held));
        }
        publish_counts(stopper);
    }
}

static void take_place(struct stopper *stopper)
{
    struct cpu_workers *workers = stopper->workers;
    struct round *round = &stopper->round;
    /* First, or the target could keep us waiting for its CPU. */
    enum stop_mode mode = priority_raise();
    bool refused = round->cpu != NO_CPU && !priority_pin(round->cpu);
    round->is_prompt = workers->schedule.prompt_first_tick;
    round->preempts = mode == MODE_REALTIME;
    round->takes_any_thread = refused || workers->freeze;
    if (refused)
        round->cpu = NO_CPU;
    /* A stopper that another one started has inherited that one's CPU. */
    if (round->cpu == NO_CPU)
        sched_setaffinity(0, sizeof workers->allowed_cpus, &workers->allowed_cpus);
    cpu_workers_note_mode(workers, refused ? MODE_REMOTE : mode);
    if (workers->freeze)
        cpu_workers_note_mode(workers, MODE_FREEZE);
}

static void set_listening(struct stopper *stopper, bool listening)
{
    pthread_mutex_lock(&stopper->lock);
    stopper->listening = listening;
    pthread_mutex_unlock(&stopper->lock);
}

static void *run(void *argument)
{
    struct stopper *stopper = argument;
    take_place(stopper);
    if (tracer_open(&stopper->tracer)) {
        set_listening(stopper, true);
        work(stopper);
        set_listening(stopper, false);
        tracer_close(&stopper->tracer);
        publish_counts(stopper);
    } else {
        stopper->workers->failed = *stopper->workers->ending = true;
    }
    cpu_workers_note_exit(stopper->workers);
    return NULL;
}

struct stopper *stopper_start(struct cpu_workers *workers, int cpu)
{
    struct stopper *stopper = NEW(struct stopper);
    *stopper = (struct stopper){
        .workers = workers,
        .round = {&stopper->tracer, &workers->queue, workers->walker, &workers->gaps, .cpu = cpu,
                  .freeze = workers->freeze},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .next_tick = NO_TICK,
    };
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    workers->running_count++;
    if (pthread_create(&thread, &attributes, run, stopper) != 0) {
        workers->failed = *workers->ending = true;
        cpu_workers_note_exit(workers);
    }
    pthread_attr_destroy(&attributes);
    return stopper;
}
