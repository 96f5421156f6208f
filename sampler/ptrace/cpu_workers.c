#include "sampler/ptrace/cpu_workers.h"

#include "base/memory.h"
#include "base/timed_task.h"
#include "sampler/priority.h"
#include "sampler/ptrace/freeze.h"
#include "sampler/ptrace/running_thread_probe.h"
#include "sampler/ptrace/throttle.h"
#include "sampler/ptrace/timing.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A round that is due at once still waits this long, so that the thread gets its CPU back, and it is our own
 * timer that wakes us. */
#define LEAST_SLEEP_NS (2 * TIMER_LATENCY_NS)
/* How often an idle thread that keeps its perf events is looked at: as often as the idle scan would. */
#define IDLE_CHECK_NS (10 * NS_PER_MS)
#define NO_TICK UINT64_MAX

enum {
    LINGER_TICKS = 20,      /* a thread that has left this CPU is likely to come back */
    MOST_BACKLOG = 8 << 20, /* bytes of snapshots that wait to be walked */
    SPARE_DESCRIPTORS = 256,
    STACK_SIZE = 1 << 20,
};

struct cpu_worker {
    struct cpu_workers *all;
    struct tracer tracer;
    struct round round;
    struct thread_sampler **samplers;
    size_t count;
    uint64_t due_ns;    /* of the next round, or 0 */
    uint64_t resume_ns; /* by when the present round goes on, or 0 */
    uint64_t busy_tick; /* the last at which it had a thread */
    struct throttle throttle;
    uint64_t cpu_used_ns, frozen_ns;
    bool is_round_open; /* one thread has been asked to stop, and the rest comes after its release */

    pthread_mutex_t lock; /* for the fields below */
    struct thread_sampler **arrivals;
    size_t arrival_count;
    uint64_t next_tick; /* or NO_TICK */
    bool has_alarm;
};

struct cpu_workers {
    struct sample_source source;
    const struct tick_schedule *schedule;
    struct round round; /* what each worker's begins as */
    atomic_bool *ending;
    atomic_bool is_congested;
    cpu_set_t allowed_cpus;
    int descriptor_limit;
    bool is_started;
    struct thread_sampler **early; /* added before the start */
    size_t early_count;

    pthread_mutex_t lock;
    struct cpu_worker **by_cpu; /* by CPU + 1: the first is not pinned */
    size_t count;

    atomic_int running_count;
    atomic_int mode; /* the worst enum stop_mode so far, or -1 */
    atomic_bool slowed, failed;
    struct sampling_counts counts;
    _Atomic uint64_t missed_ticks, missed_below;
    struct repair_counts calls;
    struct perf_context perf;
};

static void assign(struct cpu_workers *workers, struct thread_sampler *sampler);

static void note_missed(struct cpu_workers *all, uint64_t first_tick, uint64_t end_tick)
{
    if (first_tick >= end_tick)
        return;
    /* A tick that several workers miss counts once. */
    uint64_t counted = all->missed_below;
    while (counted < end_tick && !atomic_compare_exchange_weak(&all->missed_below, &counted, end_tick))
        continue;
    all->missed_ticks += excess(end_tick, MAX(first_tick, counted));
}

static void note_mode(struct cpu_workers *all, enum stop_mode mode)
{
    int worst = all->mode;
    while (worst < (int)mode && !atomic_compare_exchange_weak(&all->mode, &worst, (int)mode))
        continue;
}

static void note_exit(struct cpu_workers *all)
{
    all->running_count--;
    syscall(SYS_futex, &all->running_count, FUTEX_WAKE_PRIVATE, 1);
}

static void wake(struct cpu_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    if (worker->has_alarm)
        alarm_ring(&worker->tracer.alarm);
    pthread_mutex_unlock(&worker->lock);
}

static void plan_round(struct cpu_worker *worker, uint64_t tick, uint64_t now_ns)
{
    worker->next_tick = tick;
    worker->due_ns =
        tick == NO_TICK ? 0 : MAX(schedule_tick_time(worker->all->schedule, tick), now_ns + LEAST_SLEEP_NS);
}

static void take_arrivals(struct cpu_worker *worker, uint64_t now_ns)
{
    pthread_mutex_lock(&worker->lock);
    for (size_t i = 0; i < worker->arrival_count; i++) {
        struct thread_sampler *sampler = worker->arrivals[i];
        *APPEND(worker->samplers, worker->count) = sampler;
        if (sampler->next_tick < worker->next_tick)
            plan_round(worker, sampler->next_tick, now_ns);
    }
    worker->arrival_count = 0;
    pthread_mutex_unlock(&worker->lock);
}

/* Returns whether the thread is still this worker's. */
static bool sample_and_keep(struct cpu_worker *worker, struct thread_sampler *sampler)
{
    uint64_t tick = worker->round.tick.number;
    enum tick_outcome outcome = sampler->is_gone ? TICK_GONE : TICK_DONE;
    if (sampler->next_tick > tick)
        return true;
    if (!worker->round.tick.freeze)
        outcome = thread_sampler_tick(sampler, &worker->round);
    sampler->next_tick = tick + 1;
    /* A repair ends early only when the tracer has seen the thread die. */
    if (sampler->tracee.phase == TRACEE_FINISHING)
        return true;
    if (outcome == TICK_IDLE && sampler->thread->stays_active) {
        sampler->next_tick = tick + MAX(IDLE_CHECK_NS / worker->round.tick.period_ns, 1);
        return true;
    }
    if (outcome == TICK_HAND_OVER) {
        /* It gets one more try for this tick, from there. */
        sampler->next_tick -= sampler->handed_over_tick != tick;
        sampler->handed_over_tick = tick;
        assign(worker->all, sampler);
    } else if (outcome != TICK_DONE) {
        thread_sampler_retire(sampler, &worker->round, outcome);
    }
    return outcome == TICK_DONE;
}

/* How long to take no samples, so that the target keeps its CPU and our queues stay bounded. */
static uint64_t throttle_ns(struct cpu_worker *worker, uint64_t now_ns)
{
    struct cpu_workers *all = worker->all;
    const struct tick *tick = &worker->round.tick;
    throttle_charge(&worker->throttle, tick->freeze ? worker->frozen_ns : worker->cpu_used_ns, tick->woke_ns);
    bool has_backlog = worker->round.queue->bytes > MOST_BACKLOG || all->is_congested;
    uint64_t wait_ns = throttle_wait_ns(&worker->throttle, has_backlog, now_ns);
    if (wait_ns)
        all->slowed = true;
    return wait_ns;
}

static uint64_t next_waking_ns(const struct cpu_worker *worker)
{
    return worker->resume_ns ?: worker->due_ns;
}

static void set_alarm(struct cpu_worker *worker, uint64_t now_ns)
{
    uint64_t timeout_ns = tracer_enforce_timeouts(&worker->tracer, now_ns);
    alarm_set(&worker->tracer.alarm, worker->due_ns ? MIN(next_waking_ns(worker), timeout_ns) : 0);
    if (worker->resume_ns || worker->is_round_open)
        return;
    uint64_t later_ns = worker->due_ns ? schedule_tick_time(worker->all->schedule, worker->next_tick + 1) : 0;
    alarm_foresee(&worker->tracer.alarm, later_ns > worker->due_ns ? later_ns : 0);
}

static void sample_each(struct cpu_worker *worker, bool only_followed)
{
    size_t kept = 0;
    for (size_t i = 0; i < worker->count; i++) {
        struct thread_sampler *sampler = worker->samplers[i];
        if ((only_followed && !tracee_phase_is_followed(sampler->tracee.phase)) ||
            sample_and_keep(worker, sampler))
            worker->samplers[kept++] = sampler;
    }
    worker->count = kept;
}

static void note_cpu_used(struct cpu_worker *worker)
{
    worker->cpu_used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + timed_task_cpu_ns();
}

static void sample_all(struct cpu_worker *worker, uint64_t now_ns)
{
    worker->round.tick.is_behind_runner = worker->is_round_open;
    worker->resume_ns = 0;
    worker->is_round_open = false;
    worker->round.tick.woke_ns = now_ns;
    if (worker->round.tick.freeze) {
        freeze_round(worker->samplers, worker->count, &worker->round);
        worker->frozen_ns += monotonic_ns() - now_ns;
    } else {
        set_alarm(worker, now_ns);
    }
    sample_each(worker, false);
    note_cpu_used(worker);
}

static void remove_sampler(struct cpu_worker *worker, const struct thread_sampler *sampler)
{
    for (size_t i = 0; i < worker->count; i++)
        if (worker->samplers[i] == sampler)
            worker->samplers[i] = worker->samplers[--worker->count];
}

/* A released thread goes on on an idle CPU if there is one, so it need not wait for what we do afterwards. */
static void sample_sole_runner_first(struct cpu_worker *worker, struct thread_sampler *runner,
                                     uint64_t now_ns)
{
    worker->is_round_open = true;
    /* Its stop comes only at the end of a long call, for which the others may be waiting. */
    worker->resume_ns = worker->count > 1 ? now_ns + 2 * CONTEXT_SWITCH_NS : 0;
    set_alarm(worker, now_ns);
    if (!sample_and_keep(worker, runner))
        remove_sampler(worker, runner);
    else if (runner->tracee.phase == TRACEE_PENDING)
        return;
    sample_all(worker, monotonic_ns());
}

static void share_following(struct cpu_worker *worker, uint64_t now_ns)
{
    uint64_t stops = 0;
    for (size_t i = 0; i < worker->count; i++)
        stops += following_budget_new_stops(&worker->samplers[i]->budget, &worker->samplers[i]->tracee);
    for (size_t i = 0; stops > 0 && i < worker->count; i++)
        following_budget_share(&worker->samplers[i]->budget, &worker->samplers[i]->tracee, stops, now_ns);
}

static void begin_round(struct cpu_worker *worker, uint64_t now_ns)
{
    const struct tick_schedule *schedule = worker->all->schedule;
    struct tick *tick = &worker->round.tick;
    uint64_t planned = worker->next_tick, number = planned;
    if (now_ns - worker->due_ns > schedule->period_ns)
        number = MAX(planned + 1, schedule_tick_after(schedule, now_ns)) - 1;
    if (worker->throttle.first_tick)
        note_cpu_used(worker);
    uint64_t wait_ns = worker->count > 0 ? throttle_ns(worker, now_ns) : 0;
    uint64_t next = wait_ns ? MAX(number + 1, schedule_tick_after(schedule, now_ns + wait_ns)) : number + 1;
    if (worker->count > 0) {
        worker->busy_tick = number;
        note_missed(worker->all, planned, wait_ns ? next : number);
    }
    worker->round.tick_ns = schedule_tick_time(schedule, number);
    tick->number = number;
    tick->woke_ns = now_ns;
    tick->is_late = now_ns - worker->due_ns > 2 * CONTEXT_SWITCH_NS;
    tick->skipped = throttle_note_tick(&worker->throttle, number, wait_ns > 0);

    pthread_mutex_lock(&worker->lock);
    bool parks = number > worker->busy_tick + LINGER_TICKS && worker->arrival_count == 0;
    plan_round(worker, parks ? NO_TICK : next, now_ns);
    pthread_mutex_unlock(&worker->lock);
    if (!STOPS_SHOW_CALLS)
        share_following(worker, now_ns);
    if (worker->count == 0 || wait_ns)
        return;
    struct thread_sampler *runner = find_sole_runner(worker->samplers, worker->count, tick);
    tick->is_behind_runner = false;
    tick->is_probed = !runner && probe_running_thread(worker->samplers, worker->count, tick,
                                                      CPU_COUNT(&worker->all->allowed_cpus));
    if (runner) {
        sample_sole_runner_first(worker, runner, now_ns);
    } else if (tick->is_probed) {
        /* A followed thread is traced anyway, and by the second waking we could not tell whether it was
         * running. */
        sample_each(worker, true);
        worker->resume_ns = monotonic_ns() + LEAST_SLEEP_NS;
    } else {
        sample_all(worker, now_ns);
    }
}

static void sample_and_release(struct thread_sampler *sampler, const struct round *round)
{
    thread_sampler_note_stop(sampler, round);
    thread_sampler_capture(sampler, round);
    thread_sampler_release(sampler, round);
}

/* A thread that was asked to stop during the run has run none of its own code since. On a starved machine,
 * this can be its only sample. */
static void release_after_end(void *round, struct tracee *held)
{
    struct thread_sampler *sampler = thread_sampler_of(held);
    if (sampler->state.stop.released_ns)
        tracer_release(((struct round *)round)->tracer, held, 0);
    else
        sample_and_release(sampler, round);
}

static void sample_stopped(struct cpu_worker *worker, struct thread_sampler *sampler)
{
    const struct round *round = &worker->round;
    sample_and_release(sampler, round);
    /* A released thread often wakes on another CPU. Finding that out now saves a hand-over at the next tick.
     */
    if (round->tick.takes_any_thread || sampler->tracee.phase != TRACEE_FREE ||
        thread_sampler_find_cpu(sampler) == round->tick.cpu)
        return;
    remove_sampler(worker, sampler);
    assign(worker->all, sampler);
}

static void work(struct cpu_worker *worker)
{
    const struct cpu_workers *all = worker->all;
    for (uint64_t now_ns; !*all->ending && (now_ns = monotonic_ns()) < all->schedule->end_ns;) {
        take_arrivals(worker, now_ns);
        if (next_waking_ns(worker) && now_ns >= next_waking_ns(worker)) {
            (worker->resume_ns ? sample_all : begin_round)(worker, now_ns);
            now_ns = monotonic_ns();
        }
        set_alarm(worker, now_ns);
        struct tracee *held = tracer_next_stop(&worker->tracer);
        if (held)
            sample_stopped(worker, thread_sampler_of(held));
        if (worker->is_round_open)
            worker->resume_ns = now_ns;
    }
    /* A starved worker may have slept through the last ticks, or through all. */
    uint64_t now_ns = MIN(monotonic_ns(), all->schedule->end_ns);
    take_arrivals(worker, now_ns);
    if (worker->count > 0)
        note_missed(worker->all, worker->next_tick, schedule_period_at(all->schedule, now_ns));
    for (size_t i = 0; i < worker->count; i++)
        thread_sampler_flush(worker->samplers[i], &worker->round);
}

static void set_scheduling(struct cpu_worker *worker)
{
    struct cpu_workers *all = worker->all;
    struct tick *tick = &worker->round.tick;
    tick->is_prompt = all->schedule->prompt_first_tick;
    if (tick->no_stop) {
        tick->takes_any_thread = true;
        priority_be_prompt();
        return;
    }
    /* First, or the target could keep us waiting for its CPU. */
    enum stop_mode mode = priority_raise();
    bool refused = tick->cpu != NO_CPU && !priority_pin(tick->cpu);
    tick->preempts = mode == MODE_REALTIME;
    tick->takes_any_thread = refused || tick->freeze;
    if (refused)
        tick->cpu = NO_CPU;
    /* A worker that another one started has inherited that one's CPU. */
    if (tick->cpu == NO_CPU)
        sched_setaffinity(0, sizeof all->allowed_cpus, &all->allowed_cpus);
    note_mode(all, tick->freeze ? MODE_FREEZE : refused ? MODE_REMOTE : mode);
}

static void set_has_alarm(struct cpu_worker *worker, bool has_alarm)
{
    pthread_mutex_lock(&worker->lock);
    worker->has_alarm = has_alarm;
    pthread_mutex_unlock(&worker->lock);
}

static void *run(void *argument)
{
    struct cpu_worker *worker = argument;
    set_scheduling(worker);
    if (tracer_open(&worker->tracer, &worker->all->calls)) {
        set_has_alarm(worker, true);
        work(worker);
        set_has_alarm(worker, false);
        tracer_close(&worker->tracer, release_after_end, &worker->round);
    } else {
        worker->all->failed = *worker->all->ending = true;
    }
    note_exit(worker->all);
    return NULL;
}

static struct cpu_worker *start_worker(struct cpu_workers *all, int cpu)
{
    struct cpu_worker *worker = NEW(struct cpu_worker);
    *worker = (struct cpu_worker){
        .all = all, .round = all->round, .lock = PTHREAD_MUTEX_INITIALIZER, .next_tick = NO_TICK};
    worker->round.tracer = &worker->tracer;
    worker->round.tick.cpu = cpu;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    all->running_count++;
    if (pthread_create(&thread, &attributes, run, worker) != 0) {
        all->failed = *all->ending = true;
        note_exit(all);
    }
    pthread_attr_destroy(&attributes);
    return worker;
}

static struct cpu_worker *worker_for(struct cpu_workers *all, int cpu)
{
    size_t index = (size_t)cpu + 1;
    pthread_mutex_lock(&all->lock);
    while (all->count <= index)
        *APPEND(all->by_cpu, all->count) = NULL;
    if (!all->by_cpu[index])
        all->by_cpu[index] = start_worker(all, cpu);
    struct cpu_worker *worker = all->by_cpu[index];
    pthread_mutex_unlock(&all->lock);
    return worker;
}

static void assign(struct cpu_workers *workers, struct thread_sampler *sampler)
{
    const struct tick *tick = &workers->round.tick;
    struct cpu_worker *worker =
        worker_for(workers, tick->freeze || tick->no_stop ? NO_CPU : thread_state_cpu(&sampler->state));
    pthread_mutex_lock(&worker->lock);
    *APPEND(worker->arrivals, worker->arrival_count) = sampler;
    bool is_sooner = sampler->next_tick < worker->next_tick;
    pthread_mutex_unlock(&worker->lock);
    if (is_sooner)
        wake(worker);
}

static struct cpu_workers *workers_of(struct sample_source *source)
{
    return (struct cpu_workers *)source;
}

static void serve_thread(struct sample_source *source, struct sampled_thread *thread)
{
    (void)source;
    perf_sampler_serve(&((struct thread_sampler *)thread->source_data)->perf);
}

static void add_thread(struct sample_source *source, struct sampled_thread *thread, uint64_t first_tick)
{
    struct cpu_workers *workers = workers_of(source);
    thread->source_data = thread_sampler_create(thread, &workers->perf, first_tick,
                                                workers->descriptor_limit - SPARE_DESCRIPTORS);
    serve_thread(source, thread);
    if (workers->is_started)
        assign(workers, thread->source_data);
    else
        *APPEND(workers->early, workers->early_count) = thread->source_data;
}

static void start(struct sample_source *source)
{
    struct cpu_workers *workers = workers_of(source);
    workers->is_started = true;
    for (size_t i = 0; i < workers->early_count; i++) {
        perf_sampler_start(&workers->early[i]->perf);
        assign(workers, workers->early[i]);
    }
    free(workers->early);
}

static void remove_thread(struct sample_source *source, struct sampled_thread *thread)
{
    (void)source;
    thread_sampler_destroy(thread->source_data);
}

static void set_congested(struct sample_source *source, bool is_congested)
{
    workers_of(source)->is_congested = is_congested;
}

static void count(struct sample_source *source, struct checkpoint *checkpoint)
{
    struct cpu_workers *workers = workers_of(source);
    /* No worker was ever needed. Finding out what one would get pins the caller, so it waits for the end. */
    if (workers->mode < 0 && checkpoint->final && !workers->schedule->prompt_first_tick)
        note_mode(workers, workers->round.tick.freeze ? MODE_FREEZE : priority_probe());
    checkpoint->missed_ticks = workers->missed_ticks;
    checkpoint->repaired_calls = workers->calls.repaired;
    checkpoint->disturbed_calls = workers->calls.disturbed;
    bool is_mostly_remote = workers->counts.running_samples[1] > workers->counts.running_samples[0];
    checkpoint->mode = MAX(workers->mode, is_mostly_remote ? MODE_REMOTE : 0);
    checkpoint->gaps = workers->counts.gaps | workers->perf.gaps;
    checkpoint->lost_samples = workers->perf.lost_samples;
    checkpoint->throttlings = workers->perf.throttlings;
    checkpoint->slowed = workers->slowed;
}

static const char *finish(struct sample_source *source, uint64_t deadline_ns)
{
    struct cpu_workers *workers = workers_of(source);
    struct timespec deadline = ns_to_timespec(deadline_ns);
    pthread_mutex_lock(&workers->lock);
    for (size_t i = 0; i < workers->count; i++)
        if (workers->by_cpu[i])
            wake(workers->by_cpu[i]);
    pthread_mutex_unlock(&workers->lock);
    for (int running; (running = workers->running_count) > 0 && monotonic_ns() < deadline_ns;)
        syscall(SYS_futex, &workers->running_count, FUTEX_WAIT_BITSET_PRIVATE, running, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
    return workers->failed ? "cannot start a sampling thread with its timer" : "";
}

struct sample_source *cpu_workers_create(const struct source_setup *setup)
{
    struct cpu_workers *workers = NEW(struct cpu_workers);
    *workers = (struct cpu_workers){
        .source = {add_thread, start, serve_thread, remove_thread, set_congested, count, finish},
        .schedule = setup->schedule,
        .perf = {.config = setup->config, .schedule = setup->schedule},
        .round = {.tick = {.period_ns = NS_PER_S / setup->config->rate_hz,
                           .freeze = setup->config->freeze,
                           .no_stop = setup->config->no_stop},
                  .queue = setup->queue,
                  .walker = setup->walker,
                  .counts = &workers->counts},
        .ending = setup->ending,
        .descriptor_limit = setup->descriptor_limit,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .mode = setup->config->no_stop ? MODE_NO_STOP : -1,
    };
    sched_getaffinity(0, sizeof workers->allowed_cpus, &workers->allowed_cpus);
    return &workers->source;
}
