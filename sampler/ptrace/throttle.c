#include "sampler/ptrace/throttle.h"

#include "base/clock.h"
#include "base/memory.h"

/* How far the CPU time that we use may run ahead of our share, so that a brief cost leaves out no tick. */
#define BURST_NS (20 * NS_PER_MS)
/* One costly round, as the first with many threads, must not end sampling for long. */
#define LONGEST_THROTTLE_NS (250 * NS_PER_MS)
/* How soon to see again whether a full queue has room. */
#define BACKLOG_THROTTLE_NS (5 * NS_PER_MS)

enum { MOST_CPU_PERCENT = 15 };

void throttle_charge(struct throttle *throttle, uint64_t used_ns, uint64_t woke_ns)
{
    uint64_t takes_ns = (used_ns - throttle->charged_ns) * 100 / MOST_CPU_PERCENT;
    throttle->charged_ns = used_ns;
    /* Waking up only to throttle costs time too, and must not prolong that. */
    if (!throttle->first_tick)
        throttle->within_share_ns =
            MAX(throttle->within_share_ns, woke_ns) + MIN(takes_ns, LONGEST_THROTTLE_NS);
}

uint64_t throttle_wait_ns(const struct throttle *throttle, bool has_backlog, uint64_t now_ns)
{
    return MAX(excess(throttle->within_share_ns, now_ns + BURST_NS), has_backlog ? BACKLOG_THROTTLE_NS : 0);
}

uint64_t throttle_note_tick(struct throttle *throttle, uint64_t tick, bool is_left_out)
{
    uint64_t skipped = throttle->first_tick ? excess(tick, throttle->first_tick) : 0;
    throttle->first_tick = is_left_out ? throttle->first_tick ?: tick : 0;
    return skipped;
}
