#include "aggregate/time_attribution.h"

#include "base/clock.h"
#include "base/memory.h"
#include "target/thread.h"

#include <stdlib.h>
#include <string.h>

/* Ticks seldom miss one kind of time for more periods than this, if the thread really spent them so. */
enum { PLAUSIBLE_PERIODS = 5 };
enum { SWITCHES_OF_A_STOP = 2 };
enum { USUAL_SHARE = 256 };
/* Few enough to follow a load that changes, and enough that chance alters their weight by only a third. */
enum { TICKS_OF_A_STRETCH = 8 };

/* Time that is carried over shifts the thread's later samples on a timeline, so it waits for a sample only
 * until it exceeds both of these. */
#define LONGEST_CARRY_NS (500 * NS_PER_MS)
enum { LONGEST_CARRY_PERIODS = 20 };

/* The time that the samples of one kind divide among them, in proportion to their ticks. */
struct time_pool {
    uint64_t shares;
    struct weight weight;
};

/* Time that the kernel has counted, and that no sample has been given yet. */
struct unassigned_time {
    uint64_t cpu_ns, queued_ns, blocked_ns;
    uint64_t paused_ns; /* the part of queued_ns that we caused */
};

/* 0 for a placeholder. */
static uint64_t count_of(const struct unweighted_sample *sample)
{
    return sample->ticks + sample->extra;
}

/* A placeholder has no ticks, but must get a share. */
static uint64_t shares_of(const struct unweighted_sample *sample)
{
    return MAX(count_of(sample) + sample->skipped_ticks, 1) * (sample->share ?: USUAL_SHARE);
}

static void append(struct time_attribution *attribution, struct unweighted_sample sample)
{
    struct unweighted_sample *previous =
        attribution->count ? &attribution->samples[attribution->count - 1] : NULL;
    attribution->next_tick = sample.tick + sample.ticks;
    if (previous && previous->tick + previous->ticks == sample.tick && previous->stack == sample.stack &&
        previous->kind == sample.kind && previous->state == sample.state &&
        previous->remote == sample.remote && previous->is_from_perf == sample.is_from_perf &&
        !sample.skipped_ticks) {
        previous->ticks += sample.ticks;
        previous->extra += sample.extra;
        previous->run_ns = sample.run_ns;
    } else {
        *APPEND(attribution->samples, attribution->count) = sample;
    }
}

static void extend_wait(struct time_attribution *attribution, uint64_t end_tick)
{
    struct unweighted_sample sample = attribution->last[TIME_BLOCKED];
    sample.continues = true;
    sample.tick = attribution->next_tick;
    sample.ticks = excess(end_tick, attribution->next_tick);
    if (attribution->still_blocked && sample.ticks > 0)
        append(attribution, sample);
}

void attribution_end_wait(struct time_attribution *attribution, uint64_t tick)
{
    extend_wait(attribution, tick);
    attribution->still_blocked = false;
}

static void split_sample(struct time_attribution *attribution, size_t index, uint64_t tick)
{
    (void)APPEND(attribution->samples, attribution->count);
    struct unweighted_sample *early = &attribution->samples[index], *late = early + 1;
    memmove(late, early, (attribution->count - index - 1) * sizeof *early);
    early->ticks = tick - early->tick;
    early->run_ns = 0;
    late->tick = tick;
    late->ticks -= early->ticks;
    late->extra = late->skipped_ticks = 0;
    late->continues = true;
}

void attribution_replace_stacks(struct time_attribution *attribution, uint64_t tick, stack_replacer *replace,
                                void *context)
{
    extend_wait(attribution, tick);
    size_t first = attribution->count;
    while (first > 0 && attribution->samples[first - 1].tick >= tick)
        first--;
    if (first > 0 && attribution->samples[first - 1].tick + attribution->samples[first - 1].ticks > tick)
        split_sample(attribution, first - 1, tick);
    for (size_t i = first; i < attribution->count; i++)
        attribution->samples[i].stack = replace(context, attribution->samples[i].stack);
    if (attribution->still_blocked)
        attribution->last[TIME_BLOCKED].stack = replace(context, attribution->last[TIME_BLOCKED].stack);
}

static void take_back_last_tick(struct time_attribution *attribution)
{
    struct unweighted_sample *end = attribution->samples + attribution->count, *owner = end;
    while (owner > attribution->samples && owner[-1].ticks == 0)
        owner--;
    if (owner == attribution->samples)
        return;
    owner--;
    attribution->next_tick--;
    for (struct unweighted_sample *later = owner + 1; later < end; later++)
        later->tick = attribution->next_tick;
    owner->ticks--;
    owner->extra += owner->is_from_perf;
    if (count_of(owner) == 0) {
        memmove(owner, owner + 1, (size_t)(end - owner - 1) * sizeof *owner);
        attribution->count--;
    }
}

void attribution_add(struct time_attribution *attribution, struct unweighted_sample sample)
{
    uint64_t end_tick = sample.tick + sample.ticks;
    attribution_end_wait(attribution, sample.tick);
    attribution->last[sample.kind] = sample;
    attribution->still_blocked = sample.kind == TIME_BLOCKED;
    attribution->seen_waits += sample.kind == TIME_BLOCKED;
    if (attribution->count > 0 && sample.tick + 1 == attribution->next_tick && !sample.is_from_perf)
        take_back_last_tick(attribution);
    sample.tick = MAX(sample.tick, attribution->next_tick);
    sample.ticks = excess(end_tick, sample.tick);
    sample.extra = sample.is_from_perf && sample.ticks == 0;
    if (count_of(&sample) > 0)
        append(attribution, sample);
}

static struct unassigned_time find_unassigned_time(const struct time_attribution *attribution,
                                                   const struct attribution_request *request)
{
    const struct thread_totals *totals = request->totals;
    uint64_t wall_ns = excess(request->end_ns, request->start_ns), cpu_ns = MIN(totals->run_ns, wall_ns);
    uint64_t waited_ns = attribution->assigned_queued_ns + attribution->assigned_blocked_ns;
    /* Its counters are read a moment after `end_ns`. Of one that has ended, that is only the last sign of
     * life. */
    if (!request->has_ended)
        cpu_ns = MIN(cpu_ns, excess(wall_ns, waited_ns));
    uint64_t waiting_ns = excess(wall_ns, cpu_ns + waited_ns);
    struct unassigned_time unassigned = {
        .cpu_ns = excess(cpu_ns, attribution->assigned.cpu_ns),
        /* Our own stops are no sleep of the program's. */
        .queued_ns =
            MIN(excess(totals->queued_ns + totals->held_ns, attribution->assigned_queued_ns), waiting_ns),
        .paused_ns = excess(totals->paused_ns, attribution->paused_ns),
    };
    unassigned.blocked_ns = waiting_ns - unassigned.queued_ns;
    return unassigned;
}

/* For a thread that no sample found blocked. Blocked time is whatever the kernel counts as neither running
 * nor queued, so it includes time that a hypervisor or interrupts took, and a wait for the CPU that has not
 * ended yet. Only as much as sampling could have missed stays blocked time; the rest becomes queued time. */
static void limit_blocked_time(struct unassigned_time *unassigned, const struct time_attribution *attribution,
                               const struct attribution_request *request)
{
    /* A stop that is under way when the run ends leaves its context switches in the thread's count, and no
     * later reading takes them off. */
    uint64_t ours = request->final && !request->has_ended ? SWITCHES_OF_A_STOP : 0;
    bool has_slept = request->totals->voluntary_switches > attribution->voluntary_switches + ours;
    uint64_t plausible_ns =
        has_slept ? MIN(unassigned->blocked_ns, PLAUSIBLE_PERIODS * request->period_ns) : 0;
    unassigned->queued_ns += unassigned->blocked_ns - plausible_ns;
    unassigned->blocked_ns = plausible_ns;
}

/* Where the kernel does not tell waiting for a CPU from sleeping, divide by the numbers of samples. */
static void estimate_queued_time(struct unassigned_time *unassigned, const struct time_pool *pools)
{
    uint64_t shares = 0;
    for (int kind = 0; kind < TIME_KIND_COUNT; kind++)
        shares += pools[kind].shares;
    uint64_t wall_ns = unassigned->cpu_ns + unassigned->queued_ns + unassigned->blocked_ns;
    uint64_t blocked_ns = MIN(unassigned->blocked_ns, fraction(wall_ns, pools[TIME_BLOCKED].shares, shares));
    unassigned->queued_ns += unassigned->blocked_ns - blocked_ns;
    unassigned->blocked_ns = blocked_ns;
}

static bool carries_too_much(const struct time_pool *pools, const struct unassigned_time *unassigned,
                             uint64_t period_ns)
{
    uint64_t carried_ns = unassigned->cpu_ns + (pools[TIME_QUEUED].shares ? 0 : unassigned->queued_ns);
    return pools[TIME_BLOCKED].shares &&
           carried_ns > MAX(LONGEST_CARRY_NS, LONGEST_CARRY_PERIODS * period_ns);
}

/* Time that no sample can take goes to a placeholder: a sample of no ticks, with the stack of `at`, or else
 * with "[unsampled]". */
static void add_placeholder(struct time_attribution *attribution, struct time_pool *pools,
                            const struct attribution_request *request, enum time_kind kind,
                            const struct unweighted_sample *at, uint64_t share)
{
    static const enum state states[] = {STATE_RUNNING, STATE_RUNNING, STATE_RUNNABLE, STATE_OTHER};
    bool seen = at && at->ticks > 0;
    *APPEND(attribution->samples, attribution->count) = (struct unweighted_sample){
        .tick = MAX(attribution->next_tick, request->start_ns / request->period_ns),
        .stack = seen ? at->stack : profile_unsampled_stack(request->profile),
        .state = seen && at->kind == kind ? at->state : states[kind],
        .kind = kind,
        .share = share,
    };
    pools[kind].shares += share;
}

/* At the end, for each kind of time that has no sample. */
static void add_placeholders(struct time_attribution *attribution, struct time_pool *pools,
                             const struct unassigned_time *unassigned,
                             const struct attribution_request *request, struct running_samples *running)
{
    const struct unweighted_sample *last = attribution->last;
    bool has_run = pools[TIME_USER].shares || pools[TIME_KERNEL].shares;
    if (unassigned->queued_ns && !has_run && !pools[TIME_QUEUED].shares) {
        const struct unweighted_sample *at =
            last[TIME_QUEUED].ticks ? &last[TIME_QUEUED] : &last[TIME_BLOCKED];
        add_placeholder(attribution, pools, request, TIME_QUEUED, at->ticks ? at : &last[TIME_USER],
                        USUAL_SHARE);
    }
    if (unassigned->cpu_ns && !pools[TIME_USER].shares && (!has_run || running->has_remote_in_kernel)) {
        const struct unweighted_sample *at = last[TIME_USER].ticks ? &last[TIME_USER] : &last[TIME_KERNEL];
        bool is_plausible = at->ticks && unassigned->cpu_ns <= PLAUSIBLE_PERIODS * request->period_ns &&
                            !(at->kind == TIME_KERNEL && (at->remote || has_run));
        add_placeholder(attribution, pools, request, is_plausible ? at->kind : TIME_USER,
                        is_plausible ? at : NULL, USUAL_SHARE);
        running->is_unsampled = !is_plausible && !has_run;
    }
    if (unassigned->blocked_ns && !pools[TIME_BLOCKED].shares)
        add_placeholder(attribution, pools, request, TIME_BLOCKED, &last[TIME_BLOCKED], USUAL_SHARE);
}

static bool is_running(const struct unweighted_sample *sample)
{
    return sample->kind == TIME_USER || sample->kind == TIME_KERNEL;
}

static struct running_samples count_running(const struct time_attribution *attribution)
{
    struct running_samples running = {0};
    for (size_t i = 0; i < attribution->count; i++) {
        const struct unweighted_sample *sample = &attribution->samples[i];
        if (!is_running(sample) || !count_of(sample))
            continue;
        running.ticks += count_of(sample);
        running.kernel_ticks += sample->kind == TIME_KERNEL ? count_of(sample) : 0;
        running.misses_kernel |= sample->misses_kernel;
        running.has_remote_in_kernel |= sample->kind == TIME_KERNEL && sample->remote;
        running.has_stackless |= sample->lacks_stack;
        running.has_local_in_user |= sample->kind == TIME_USER && !sample->remote;
    }
    return running;
}

/* Where only user code could be sampled, the system time has the kernel's figure and no stack. */
static void set_system_time_aside(struct time_attribution *attribution, struct time_pool *pools,
                                  const struct attribution_request *request, struct running_samples *running)
{
    if (!running->misses_kernel || pools[TIME_KERNEL].shares || !request->totals->system_ns)
        return;
    add_placeholder(attribution, pools, request, TIME_KERNEL, NULL, USUAL_SHARE);
    running->has_remote_in_kernel = true;
    running->has_stackless = false;
}

static void share_cpu_time(struct time_attribution *attribution, struct time_pool *pools,
                           struct running_samples running, uint64_t unassigned_ns,
                           const struct attribution_request *request)
{
    const struct thread_totals *totals = request->totals;
    uint64_t cpu_ns = attribution->assigned.cpu_ns + unassigned_ns,
             stat_ns = totals->user_ns + totals->system_ns;
    running.user_shares = pools[TIME_USER].shares;
    running.kernel_shares = pools[TIME_KERNEL].shares;
    struct cpu_division division = divide_cpu_time(
        &attribution->assigned, &running,
        (struct cpu_totals){cpu_ns, fraction(cpu_ns, totals->system_ns, stat_ns), stat_ns > 0});
    pools[TIME_USER].weight = division.user;
    pools[TIME_KERNEL].weight = division.kernel;
    if (division.missed_ns)
        add_placeholder(attribution, pools, request, TIME_USER, NULL,
                        MAX(fraction(running.kernel_shares, division.missed_ns,
                                     division.missed_ns + division.kernel.cpu_ns),
                            1));
}

/* Whether it is a wait that has ended, so that the thread has needed a CPU there. */
static bool was_woken(const struct time_attribution *attribution, size_t index)
{
    return attribution->samples[index].kind == TIME_BLOCKED && index + 1 < attribution->count &&
           count_of(&attribution->samples[index + 1]) && !attribution->samples[index + 1].continues;
}

/* A thread that waits for a CPU is seldom stopped, so it has a stack only if a tick saw the sleep before.
 * This estimates how much of `unsampled_ns` followed the other sleeps: from the sampled ones where those are
 * the most, or else from the counts of context switches. */
static uint64_t estimate_waking_ns(const struct time_attribution *attribution,
                                   const struct thread_totals *totals, uint64_t sampled_ns,
                                   uint64_t unsampled_ns)
{
    uint64_t sleeps =
        excess(totals->voluntary_switches, attribution->voluntary_switches + attribution->seen_waits);
    if (sleeps <= attribution->seen_waits)
        return MIN(fraction(sampled_ns, sleeps, attribution->seen_waits), unsampled_ns);
    /* The count leaves out our stops, and the thread can lose its CPU at each of those too. */
    uint64_t preemptions = excess(totals->involuntary_switches, attribution->involuntary_switches) +
                           count_running(attribution).ticks;
    return fraction(unsampled_ns, sleeps, sleeps + preemptions);
}

/* Queued time goes to the samples that waited for a CPU, up to one period each, and then to the waits that
 * the thread was woken from, which is the result. The rest goes to the running samples, and so do our own
 * pauses, since no tick ever falls in those. */
static struct time_pool share_queued_time(const struct time_attribution *attribution, struct time_pool *pools,
                                          const struct unassigned_time *unassigned, bool has_run,
                                          const struct attribution_request *request)
{
    struct weight *user = &pools[TIME_USER].weight, *kernel = &pools[TIME_KERNEL].weight;
    uint64_t cpu_ns = user->cpu_ns + kernel->cpu_ns, queued = pools[TIME_QUEUED].shares;
    uint64_t own_ns = excess(unassigned->queued_ns, unassigned->paused_ns);
    uint64_t sampled_ns = queued && !has_run ? unassigned->queued_ns
                                             : MIN(own_ns, fraction(request->period_ns, queued, USUAL_SHARE));
    struct time_pool waking = {0};
    uint64_t queued_in_call = 0;
    for (size_t i = 0; i < attribution->count; i++) {
        const struct unweighted_sample *sample = &attribution->samples[i];
        waking.shares += was_woken(attribution, i);
        queued_in_call += sample->kind == TIME_QUEUED && sample->in_call ? shares_of(sample) : 0;
    }
    if (waking.shares)
        waking.weight.wall_ns =
            estimate_waking_ns(attribution, request->totals, fraction(sampled_ns, queued_in_call, queued),
                               excess(own_ns, sampled_ns));
    pools[TIME_QUEUED].weight.wall_ns = sampled_ns;

    uint64_t rest_ns = unassigned->queued_ns - sampled_ns - waking.weight.wall_ns;
    uint64_t kernel_ns = pools[TIME_USER].shares ? fraction(rest_ns, kernel->cpu_ns, cpu_ns) : rest_ns;
    kernel->wall_ns = pools[TIME_KERNEL].shares ? kernel->cpu_ns + kernel_ns : 0;
    user->wall_ns = pools[TIME_USER].shares ? user->cpu_ns + rest_ns - kernel_ns : 0;
    return waking;
}

static struct weight take_from_pool(struct time_pool *pool, uint64_t shares)
{
    struct weight *left = &pool->weight;
    uint64_t system_ns = fraction(left->system_ns, shares, pool->shares);
    uint64_t cpu_ns = system_ns + fraction(left->cpu_ns - left->system_ns, shares, pool->shares);
    uint64_t wall_ns = cpu_ns + fraction(left->wall_ns - left->cpu_ns, shares, pool->shares);
    *left = (struct weight){0, left->wall_ns - wall_ns, left->cpu_ns - cpu_ns,
                            .system_ns = left->system_ns - system_ns};
    pool->shares -= shares;
    return (struct weight){.wall_ns = wall_ns, .cpu_ns = cpu_ns, .system_ns = system_ns};
}

static void emit(struct time_attribution *attribution, const struct unweighted_sample *at,
                 struct weight weight, const struct attribution_request *request)
{
    struct sample sample = {
        .time_ns = at->tick * request->period_ns,
        .span_ns = at->ticks * request->period_ns,
        .thread = request->thread,
        .stack = at->stack,
        .state = at->state,
        .weight = weight,
    };
    sample.weight.samples = count_of(at);
    *(at->kind == TIME_BLOCKED ? &attribution->assigned_blocked_ns : &attribution->assigned_queued_ns) +=
        weight.wall_ns - weight.cpu_ns;
    if (count_of(at) || weight.wall_ns)
        request->emit(request->context, &sample);
}

static void emit_samples(struct time_attribution *attribution, struct time_pool *pools,
                         struct time_pool *waking, const struct attribution_request *request)
{
    for (size_t i = 0; i < attribution->count; i++) {
        const struct unweighted_sample *at = &attribution->samples[i];
        emit(attribution, at, take_from_pool(&pools[at->kind], shares_of(at)), request);
        if (waking->shares && was_woken(attribution, i))
            emit(attribution,
                 &(struct unweighted_sample){at->tick + at->ticks, 0, at->stack, STATE_RUNNABLE,
                                             .kind = TIME_QUEUED},
                 take_from_pool(waking, 1), request);
    }
    attribution->count = 0;
}

/* A thread that waits for a CPU in a system call may have just been woken there, unless it has not slept. */
static bool was_preempted(const struct time_attribution *attribution, const struct unweighted_sample *sample,
                          bool has_slept)
{
    const struct unweighted_sample *wait = &attribution->last[TIME_BLOCKED];
    bool may_be_waking = sample->in_call && (has_slept || (wait->ticks && wait->stack == sample->stack));
    return sample->kind == TIME_QUEUED && !may_be_waking;
}

/* On a busy machine, ticks may only find a thread waiting for a CPU. The stacks at which it was preempted
 * then stand in for running samples, or its CPU time would go to whatever it does much later. */
static void take_preempted_for_running(struct time_attribution *attribution,
                                       const struct attribution_request *request)
{
    const struct thread_totals *totals = request->totals;
    uint64_t cpu_ns = excess(totals->run_ns, attribution->assigned.cpu_ns);
    uint64_t runnable_ns = cpu_ns + excess(totals->queued_ns, attribution->assigned_queued_ns);
    bool has_ever_run = attribution->last[TIME_USER].ticks || attribution->last[TIME_KERNEL].ticks;
    bool has_slept = totals->voluntary_switches > attribution->voluntary_switches;
    bool knows_system = totals->user_ns + totals->system_ns > 0;
    if (runnable_ns <= (request->final && !has_ever_run ? 0 : PLAUSIBLE_PERIODS * request->period_ns) ||
        count_running(attribution).ticks > 0)
        return;
    for (struct unweighted_sample *sample = attribution->samples;
         sample < attribution->samples + attribution->count; sample++) {
        if (was_preempted(attribution, sample, has_slept) && (knows_system || !sample->in_call)) {
            sample->kind = sample->in_call || sample->in_fault ? TIME_KERNEL : TIME_USER;
            sample->state = STATE_RUNNING;
            /* Calls such as sched_yield() attract preemptions, as they do stops from another CPU. */
            sample->remote |= sample->in_call;
            attribution->last[sample->kind] = *sample;
        }
    }
}

static uint64_t running_ticks(const struct unweighted_sample *sample)
{
    return is_running(sample) ? count_of(sample) + sample->skipped_ticks : 0;
}

/* On a contended CPU, the chance that a tick meets a thread running depends on the other jobs, which change.
 * So the running samples are taken in stretches, and each stretch weighs what the thread really used in it.
 */
static void weigh_by_stretches(struct time_attribution *attribution, uint64_t end_ns)
{
    struct unweighted_sample *samples = attribution->samples;
    uint64_t all_ticks = 0, start_ns = attribution->assigned.cpu_ns, all_ns = excess(end_ns, start_ns),
             ticks = 0;
    for (size_t i = 0; i < attribution->count; i++)
        all_ticks += running_ticks(&samples[i]);
    uint64_t ticks_left = all_ticks;
    for (size_t first = 0, i = 0; i < attribution->count && ticks_left > 0 && all_ns > 0; i++) {
        ticks += running_ticks(&samples[i]);
        ticks_left -= running_ticks(&samples[i]);
        bool can_end =
            running_ticks(&samples[i]) && samples[i].run_ns > start_ns && samples[i].run_ns < end_ns;
        if (ticks_left > 0 && (!can_end || MIN(ticks, ticks_left) < TICKS_OF_A_STRETCH))
            continue;
        uint64_t until_ns = ticks_left > 0 ? samples[i].run_ns : end_ns;
        uint64_t share = MAX(fraction(USUAL_SHARE * all_ticks, until_ns - start_ns, all_ns) / ticks, 1);
        for (; first <= i; first++)
            samples[first].share = running_ticks(&samples[first]) ? share : 0;
        start_ns = until_ns;
        ticks = 0;
    }
}

bool attribution_weigh(struct time_attribution *attribution, const struct attribution_request *request)
{
    struct time_pool pools[TIME_KIND_COUNT] = {0};
    extend_wait(attribution, request->end_tick);
    take_preempted_for_running(attribution, request);
    weigh_by_stretches(attribution, request->totals->run_ns);
    for (size_t i = 0; i < attribution->count; i++)
        pools[attribution->samples[i].kind].shares += shares_of(&attribution->samples[i]);
    struct running_samples running = count_running(attribution);
    struct unassigned_time unassigned = find_unassigned_time(attribution, request);
    bool has_run = pools[TIME_USER].shares || pools[TIME_KERNEL].shares;
    if (!pools[TIME_BLOCKED].shares && !attribution->still_blocked && (has_run || pools[TIME_QUEUED].shares))
        limit_blocked_time(&unassigned, attribution, request);
    else if (request->totals->queued_is_unknown && has_run)
        estimate_queued_time(&unassigned, pools);
    if (request->final || (!has_run && carries_too_much(pools, &unassigned, request->period_ns)))
        add_placeholders(attribution, pools, &unassigned, request, &running);

    set_system_time_aside(attribution, pools, request, &running);
    share_cpu_time(attribution, pools, running, unassigned.cpu_ns, request);
    struct time_pool waking = share_queued_time(attribution, pools, &unassigned, has_run, request);
    pools[TIME_BLOCKED].weight.wall_ns = unassigned.blocked_ns;
    emit_samples(attribution, pools, &waking, request);
    attribution->voluntary_switches = request->totals->voluntary_switches;
    attribution->involuntary_switches = request->totals->involuntary_switches;
    attribution->paused_ns = request->totals->paused_ns;
    attribution->seen_waits = 0;
    bool is_system_time_estimated = attribution->assigned.has_failed;
    if (request->final)
        attribution_clear(attribution);
    return is_system_time_estimated;
}

void attribution_clear(struct time_attribution *attribution)
{
    free(attribution->samples);
    *attribution = (struct time_attribution){0};
}
