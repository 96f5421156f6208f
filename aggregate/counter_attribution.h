/* Gives one thread's counted events their stacks.
 *
 * The events between two samples of a counter go to the earlier one. The kernel has chosen that interval for
 * the rate there: given to the later sample, the end of a burst would go to whatever rare event comes next.
 */
#pragma once

#include "aggregate/profile.h"

/* A zeroed one is empty. */
struct counter_attribution {
    uint32_t stacks[MAX_COUNTERS]; /* of each counter's last sample, plus one */
    struct sample *samples;        /* to be taken by the caller, which sets their thread */
    size_t count;
};

/* `stack` is NO_ID where the counter has only been read. */
void counter_attribution_add(struct counter_attribution *attribution, struct profile *profile,
                             const struct counted_events *counted, uint64_t time_ns, uint32_t stack);
