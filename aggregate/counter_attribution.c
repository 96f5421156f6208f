#include "aggregate/counter_attribution.h"

#include "base/memory.h"

static void add_count(struct counter_attribution *attribution, struct sample at, uint32_t counter,
                      uint64_t count)
{
    const struct sample *last = attribution->count ? &attribution->samples[attribution->count - 1] : NULL;
    if (!last || last->stack != at.stack || last->time_ns != at.time_ns)
        *APPEND(attribution->samples, attribution->count) = at;
    attribution->samples[attribution->count - 1].counts.events[counter] += count;
}

void counter_attribution_add(struct counter_attribution *attribution, struct profile *profile,
                             const struct counted_events *counted, uint64_t time_ns, uint32_t stack)
{
    uint32_t *last = &attribution->stacks[counted->counter];
    struct sample at = {.time_ns = time_ns, .state = STATE_RUNNING, .has_counts = true};
    /* A sample is taken at an event, which is therefore its own. */
    uint64_t own = stack != NO_ID && counted->count > 0, earlier = counted->count - own;
    if (earlier) {
        /* Before its first sample, a counter's period is as short as the kernel can make it. */
        at.stack = counted->follows_loss || (!*last && !own) ? profile_unsampled_stack(profile)
                   : *last                                   ? *last - 1
                                                             : stack;
        add_count(attribution, at, counted->counter, earlier);
    }
    at.stack = stack;
    if (own) {
        add_count(attribution, at, counted->counter, own);
        attribution->samples[attribution->count - 1].counts.samples[counted->counter]++;
    }
    profile->run.counters[counted->counter].samples += own;
    *last = stack + 1;
}
