#include "sampler/ptrace/waking_rate.h"

#include "base/memory.h"
#include "sampler/ptrace/timing.h"

#define WINDOW_NS (50 * NS_PER_MS)

enum { HIGH_RATE_HZ = 2000 };

void waking_rate_update(struct waking_rate *rate, pid_t pid, pid_t tid, const struct sched_times *times,
                        const struct tick *tick)
{
    uint64_t elapsed_ns = excess(tick->woke_ns, rate->since_ns);
    /* Waits for a CPU lower the rate, but not the share of its work that stops miss. */
    uint64_t window_ns = excess(elapsed_ns, excess(times->queued_ns, rate->times.queued_ns));
    if (rate->is_high || window_ns < WINDOW_NS)
        return;
    /* Each of our own stops is a voluntary switch too. */
    uint64_t needed = MAX(fraction(HIGH_RATE_HZ, window_ns, NS_PER_S),
                          excess(times->run_ns, rate->times.run_ns) / CONTEXT_SWITCH_NS) +
                      elapsed_ns / tick->period_ns;
    /* Timeslices also begin after preemptions, which only `status` tells apart. That costs too much to read
     * always. */
    struct thread_status status = {0};
    if (excess(times->timeslices, rate->times.timeslices) >= needed)
        proc_status(pid, tid, &status);
    bool is_high = rate->voluntary_switches && status.voluntary_switches >= rate->voluntary_switches + needed;
    *rate = (struct waking_rate){tick->woke_ns, *times, status.voluntary_switches, is_high};
}
