#include "aggregate/coalesce.h"

#include "base/memory.h"

#include <stdlib.h>

static bool is_wait(const struct sample *sample)
{
    return sample->state != STATE_RUNNING && sample->weight.cpu_ns == 0;
}

static bool prolongs(const struct sample *earlier, const struct sample *later)
{
    return is_wait(later) && later->stack == earlier->stack && later->state == earlier->state &&
           later->time_ns == earlier->time_ns + earlier->span_ns;
}

void coalescer_add(struct coalescer *coalescer, const struct sample *sample,
                   void (*emit)(void *context, const struct sample *sample), void *context)
{
    if (sample->has_counts) {
        emit(context, sample);
        return;
    }
    while (coalescer->thread_count <= sample->thread)
        *APPEND(coalescer->held, coalescer->thread_count) = (struct held_sample){0};
    struct held_sample *held = &coalescer->held[sample->thread];
    if (held->present && prolongs(&held->sample, sample)) {
        held->sample.span_ns += sample->span_ns;
        weight_add(&held->sample.weight, &sample->weight);
        return;
    }
    if (held->present)
        emit(context, &held->sample);
    *held = (struct held_sample){.present = is_wait(sample), .serial = held->serial + 1, .sample = *sample};
    if (!held->present)
        emit(context, sample);
}

void coalescer_clear(struct coalescer *coalescer)
{
    free(coalescer->held);
    *coalescer = (struct coalescer){0};
}
