#include "aggregate/ledger.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

/* Time that was really spent at one kind of stack seldom goes unsampled for more periods than this. */
enum { PLAUSIBLE_PERIODS = 5 };
enum { SWITCHES_OF_A_STOP = 2 };

/* What the sightings of one kind share, in proportion to their ticks. */
struct pool {
    uint64_t shares;
    struct weight weight;
};

struct dues {
    uint64_t cpu_ns, system_ns, queued_ns, blocked_ns;
    uint64_t paused_ns; /* the part of queued_ns that we caused */
    bool system_is_known;
};

static uint64_t fraction(uint64_t amount, uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((unsigned __int128)amount * part / whole) : 0;
}

/* An heir has no ticks, and one share. */
static uint64_t shares_of(const struct sighting *sighting)
{
    return MAX(sighting->ticks + sighting->skipped_ticks, 1);
}

static void append(struct ledger *ledger, struct sighting sighting)
{
    struct sighting *previous = ledger->count ? &ledger->sightings[ledger->count - 1] : NULL;
    ledger->next_tick = sighting.tick + sighting.ticks;
    if (previous && previous->tick + previous->ticks == sighting.tick && previous->stack == sighting.stack &&
        previous->kind == sighting.kind && previous->state == sighting.state && !sighting.skipped_ticks)
        previous->ticks += sighting.ticks;
    else
        *APPEND(ledger->sightings, ledger->count) = sighting;
}

static void count_standing(struct ledger *ledger, uint64_t end_tick)
{
    struct sighting sighting = ledger->last[TIME_BLOCKED];
    sighting.tick = ledger->next_tick;
    sighting.ticks = excess(end_tick, ledger->next_tick);
    if (ledger->standing && sighting.ticks > 0)
        append(ledger, sighting);
}

void ledger_note_absence(struct ledger *ledger, uint64_t tick)
{
    count_standing(ledger, tick);
    ledger->standing = false;
}

static void take_back_last_tick(struct ledger *ledger)
{
    ledger->next_tick--;
    if (--ledger->sightings[ledger->count - 1].ticks == 0)
        ledger->count--;
}

void ledger_note(struct ledger *ledger, struct sighting sighting)
{
    uint64_t end_tick = sighting.tick + sighting.ticks;
    ledger_note_absence(ledger, sighting.tick);
    ledger->last[sighting.kind] = sighting;
    ledger->standing = sighting.kind == TIME_BLOCKED;
    if (ledger->count > 0 && sighting.tick + 1 == ledger->next_tick)
        take_back_last_tick(ledger);
    sighting.tick = MAX(sighting.tick, ledger->next_tick);
    sighting.ticks = excess(end_tick, sighting.tick);
    if (sighting.ticks > 0)
        append(ledger, sighting);
}

static struct dues find_dues(const struct ledger *ledger, const struct settlement *settlement)
{
    const struct thread_account *account = settlement->account;
    uint64_t wall_ns = excess(settlement->end_ns, settlement->start_ns),
             cpu_ns = MIN(account->run_ns, wall_ns);
    uint64_t waiting_ns = excess(wall_ns, cpu_ns + ledger->paid_queued_ns + ledger->paid_blocked_ns);
    uint64_t system_ns = fraction(cpu_ns, account->system_ns, account->user_ns + account->system_ns);
    struct dues dues = {
        .cpu_ns = excess(cpu_ns, ledger->paid_cpu_ns),
        /* Our own stops are no sleep of the program's. */
        .queued_ns = MIN(excess(account->queued_ns + account->held_ns, ledger->paid_queued_ns), waiting_ns),
        .paused_ns = excess(account->paused_ns, ledger->paused_ns),
        .system_is_known = account->user_ns + account->system_ns > 0,
    };
    dues.system_ns = MIN(excess(system_ns, ledger->paid_system_ns), dues.cpu_ns);
    dues.blocked_ns = waiting_ns - dues.queued_ns;
    return dues;
}

/* What is neither run nor queue time also holds what a hypervisor or interrupts took, and a wait for the CPU
 * that has not ended. More of it than sampling could have missed was no sleep. */
static void discount_blocked_time(struct dues *dues, const struct ledger *ledger,
                                  const struct settlement *settlement)
{
    /* The switches of a stop that is under way at the end have not been taken off, and no later reading mends
     * that. */
    uint64_t ours = settlement->final && !settlement->has_ended ? SWITCHES_OF_A_STOP : 0;
    bool has_slept = settlement->account->voluntary_switches > ledger->voluntary_switches + ours;
    uint64_t plausible_ns = has_slept ? MIN(dues->blocked_ns, PLAUSIBLE_PERIODS * settlement->period_ns) : 0;
    dues->queued_ns += dues->blocked_ns - plausible_ns;
    dues->blocked_ns = plausible_ns;
}

/* Where the kernel does not tell waiting for a CPU from sleeping, the count of samples must. */
static void estimate_queued_time(struct dues *dues, const struct pool *pools)
{
    uint64_t shares = 0;
    for (int kind = 0; kind < TIME_KIND_COUNT; kind++)
        shares += pools[kind].shares;
    uint64_t wall_ns = dues->cpu_ns + dues->queued_ns + dues->blocked_ns;
    uint64_t blocked_ns = MIN(dues->blocked_ns, fraction(wall_ns, pools[TIME_BLOCKED].shares, shares));
    dues->queued_ns += dues->blocked_ns - blocked_ns;
    dues->blocked_ns = blocked_ns;
}

/* A sighting of no ticks, to receive what is still owed at the end. */
static void add_heir(struct ledger *ledger, struct pool *pools, const struct settlement *settlement,
                     enum time_kind kind, const struct sighting *at)
{
    static const enum state states[] = {STATE_RUNNING, STATE_RUNNING, STATE_RUNNABLE, STATE_OTHER};
    bool seen = at && at->ticks > 0;
    *APPEND(ledger->sightings, ledger->count) = (struct sighting){
        .tick = ledger->next_tick,
        .stack = seen ? at->stack : profile_unsampled_stack(settlement->profile),
        .state = seen && at->kind == kind ? at->state : states[kind],
        .kind = kind,
    };
    pools[kind].shares++;
}

static void add_heirs(struct ledger *ledger, struct pool *pools, const struct dues *dues,
                      const struct settlement *settlement, bool remote)
{
    const struct sighting *last = ledger->last;
    bool has_run = pools[TIME_USER].shares || pools[TIME_IN_CALL].shares;
    if (dues->queued_ns && !has_run && !pools[TIME_QUEUED].shares) {
        const struct sighting *at = last[TIME_QUEUED].ticks ? &last[TIME_QUEUED] : &last[TIME_BLOCKED];
        add_heir(ledger, pools, settlement, TIME_QUEUED, at->ticks ? at : &last[TIME_USER]);
    }
    if (dues->cpu_ns && !pools[TIME_USER].shares && (!has_run || remote)) {
        bool plausible = dues->cpu_ns <= PLAUSIBLE_PERIODS * settlement->period_ns;
        const struct sighting *at = last[TIME_USER].ticks ? &last[TIME_USER] : &last[TIME_IN_CALL];
        add_heir(ledger, pools, settlement, TIME_USER, plausible ? at : NULL);
    }
    if (dues->blocked_ns && !pools[TIME_BLOCKED].shares)
        add_heir(ledger, pools, settlement, TIME_BLOCKED, &last[TIME_BLOCKED]);
}

static void share_cpu_time(struct pool *pools, const struct dues *dues, bool remote, bool final)
{
    struct weight *user = &pools[TIME_USER].weight, *in_call = &pools[TIME_IN_CALL].weight;
    in_call->cpu_ns = fraction(dues->cpu_ns, pools[TIME_IN_CALL].shares,
                               pools[TIME_IN_CALL].shares + pools[TIME_USER].shares);
    in_call->system_ns = dues->system_is_known ? MIN(in_call->cpu_ns, dues->system_ns) : in_call->cpu_ns;
    /* A stop from another CPU is mostly noticed at a call's exit, wherever it met the thread. */
    if (remote)
        in_call->cpu_ns = in_call->system_ns;
    user->cpu_ns = pools[TIME_USER].shares ? dues->cpu_ns - in_call->cpu_ns : 0;
    /* System time outside calls is page faults. */
    user->system_ns =
        MIN(user->cpu_ns, excess(dues->system_ns, in_call->system_ns + (final ? 0 : STAT_ROUNDING_NS)));
}

/* Our own pauses, in which no tick ever falls, stay with the code that was running. So does what would make a
 * queued sample worth more than the average one. */
static void share_queued_time(struct pool *pools, const struct dues *dues, bool has_run)
{
    struct weight *user = &pools[TIME_USER].weight, *in_call = &pools[TIME_IN_CALL].weight;
    uint64_t cpu_ns = user->cpu_ns + in_call->cpu_ns, queued = pools[TIME_QUEUED].shares;
    uint64_t worth_ns = fraction(cpu_ns + dues->queued_ns, queued,
                                 queued + pools[TIME_USER].shares + pools[TIME_IN_CALL].shares);
    pools[TIME_QUEUED].weight.wall_ns =
        queued && !has_run ? dues->queued_ns : MIN(excess(dues->queued_ns, dues->paused_ns), worth_ns);

    uint64_t rest_ns = dues->queued_ns - pools[TIME_QUEUED].weight.wall_ns;
    uint64_t in_call_ns = pools[TIME_USER].shares ? fraction(rest_ns, in_call->cpu_ns, cpu_ns) : rest_ns;
    in_call->wall_ns = pools[TIME_IN_CALL].shares ? in_call->cpu_ns + in_call_ns : 0;
    user->wall_ns = pools[TIME_USER].shares ? user->cpu_ns + rest_ns - in_call_ns : 0;
}

static struct weight draw(struct pool *pool, uint64_t shares)
{
    struct weight *left = &pool->weight;
    uint64_t system_ns = fraction(left->system_ns, shares, pool->shares);
    uint64_t cpu_ns = system_ns + fraction(left->cpu_ns - left->system_ns, shares, pool->shares);
    uint64_t wall_ns = cpu_ns + fraction(left->wall_ns - left->cpu_ns, shares, pool->shares);
    *left = (struct weight){0, left->wall_ns - wall_ns, left->cpu_ns - cpu_ns, left->system_ns - system_ns};
    pool->shares -= shares;
    return (struct weight){.wall_ns = wall_ns, .cpu_ns = cpu_ns, .system_ns = system_ns};
}

static void pay_out(struct ledger *ledger, struct pool *pools, const struct settlement *settlement)
{
    for (const struct sighting *at = ledger->sightings; ledger->count > 0; at++, ledger->count--) {
        struct sample sample = {
            .time_ns = at->tick * settlement->period_ns,
            .span_ns = at->ticks * settlement->period_ns,
            .thread = settlement->thread,
            .stack = at->stack,
            .state = at->state,
            .weight = draw(&pools[at->kind], shares_of(at)),
        };
        sample.weight.samples = at->ticks;
        ledger->paid_cpu_ns += sample.weight.cpu_ns;
        ledger->paid_system_ns += sample.weight.system_ns;
        *(at->kind == TIME_BLOCKED ? &ledger->paid_blocked_ns : &ledger->paid_queued_ns) +=
            sample.weight.wall_ns - sample.weight.cpu_ns;
        if (sample.weight.samples || sample.weight.wall_ns)
            settlement->pay(settlement->context, &sample);
    }
}

/* On a busy machine, a short run may only ever meet a thread while it waits for a CPU. The places at which it
 * was preempted are samples of what it ran all the same. */
static void take_preempted_for_running(struct ledger *ledger)
{
    if (ledger->last[TIME_USER].ticks || ledger->last[TIME_IN_CALL].ticks)
        return;
    for (size_t i = 0; i < ledger->count; i++) {
        if (ledger->sightings[i].preempted) {
            ledger->sightings[i].kind = TIME_USER;
            ledger->sightings[i].state = STATE_RUNNING;
        }
    }
}

void ledger_settle(struct ledger *ledger, const struct settlement *settlement)
{
    struct pool pools[TIME_KIND_COUNT] = {0};
    bool remote = false;
    count_standing(ledger, settlement->end_tick);
    if (settlement->account->run_ns > ledger->paid_cpu_ns && settlement->final)
        take_preempted_for_running(ledger);
    for (size_t i = 0; i < ledger->count; i++) {
        pools[ledger->sightings[i].kind].shares += shares_of(&ledger->sightings[i]);
        remote |= ledger->sightings[i].remote && ledger->sightings[i].kind == TIME_IN_CALL;
    }
    struct dues dues = find_dues(ledger, settlement);
    bool has_run = pools[TIME_USER].shares || pools[TIME_IN_CALL].shares;
    if (!pools[TIME_BLOCKED].shares && !ledger->standing && (has_run || pools[TIME_QUEUED].shares))
        discount_blocked_time(&dues, ledger, settlement);
    else if (settlement->account->queued_is_unknown && has_run)
        estimate_queued_time(&dues, pools);
    ledger->voluntary_switches = settlement->account->voluntary_switches;
    ledger->paused_ns = settlement->account->paused_ns;
    if (settlement->final)
        add_heirs(ledger, pools, &dues, settlement, remote);

    share_cpu_time(pools, &dues, remote, settlement->final);
    share_queued_time(pools, &dues, has_run);
    pools[TIME_BLOCKED].weight.wall_ns = dues.blocked_ns;
    pay_out(ledger, pools, settlement);
    if (settlement->final)
        ledger_clear(ledger);
}

void ledger_clear(struct ledger *ledger)
{
    free(ledger->sightings);
    *ledger = (struct ledger){0};
}
