#include "sampler/ptrace/syscall_following_budget.h"

#include "base/compat.h"
#include "base/memory.h"
#include "sampler/ptrace/timing.h"
#include "target/live/proc.h"

/* Following may cost a thread this share of its time. */
enum { MOST_FOLLOWING_PERCENT = 15 };
#define FOLLOWED_CALL_NS (2 * CALL_STOP_NS)
#define CALL_EARNED_IN_NS (FOLLOWED_CALL_NS * 100 / MOST_FOLLOWING_PERCENT)

/* A followed thread stands still for as long as its worker waits for a CPU. */
static uint64_t take_worker_delay_ns(struct following_budget *budget, const struct tracee *tracee)
{
    struct sched_times own = {0};
    proc_times(getpid(), gettid(), &own);
    uint64_t delay_ns = budget->worker_queued_ns ? excess(own.queued_ns, budget->worker_queued_ns) : 0;
    budget->worker_queued_ns = own.queued_ns;
    return tracee->call_stops > budget->call_stops ? delay_ns : 0;
}

void following_budget_review(struct following_budget *budget, struct tracee *tracee, uint64_t now_ns,
                             bool preempts)
{
    uint64_t earned = excess(now_ns / CALL_EARNED_IN_NS, budget->reviewed_ns / CALL_EARNED_IN_NS);
    budget->reviewed_ns = now_ns;
    if (tracee->calls_left == 0) {
        budget->worker_queued_ns = 0;
        return;
    }
    uint64_t lost = preempts ? 0 : take_worker_delay_ns(budget, tracee) / FOLLOWED_CALL_NS;
    tracee->calls_left = excess(MIN(tracee->calls_left, FIRST_FOLLOWED_CALLS) + earned, lost);
    budget->call_stops = tracee->call_stops;
    budget->followed_ns = now_ns;
}

uint64_t following_budget_new_stops(const struct following_budget *budget, const struct tracee *tracee)
{
    return tracee->call_stops - budget->shared_stops;
}

void following_budget_share(struct following_budget *budget, struct tracee *tracee, uint64_t all_stops,
                            uint64_t now_ns)
{
    uint64_t own_stops = following_budget_new_stops(budget, tracee);
    budget->shared_stops = tracee->call_stops;
    if (own_stops == 0 || tracee->calls_left == 0)
        return;
    tracee->calls_left = excess(tracee->calls_left, (all_stops - own_stops) / 2);
    budget->followed_ns = now_ns;
}

bool following_budget_is_earned(const struct following_budget *budget, uint64_t now_ns)
{
    return now_ns > budget->followed_ns + FIRST_FOLLOWED_CALLS * CALL_EARNED_IN_NS;
}

void following_budget_grant(struct following_budget *budget, struct tracee *tracee, uint64_t now_ns)
{
    tracee->calls_left = FIRST_FOLLOWED_CALLS;
    budget->followed_ns = now_ns;
}
