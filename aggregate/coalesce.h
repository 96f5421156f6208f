/* Joins the samples of a thread that stays in one wait. The result depends on the samples alone, so the
 * sample file and a recording of the same run hold the same ones in the same order. A zeroed coalescer is
 * empty. */
#pragma once

#include "aggregate/profile.h"

/* A thread's latest wait, which its next sample may prolong. */
struct held_sample {
    bool present;
    uint64_t serial; /* tells this wait from the thread's earlier ones */
    struct sample sample;
};

struct coalescer {
    struct held_sample *held; /* by thread */
    uint32_t thread_count;
};

/* Takes a sample, and passes those that cannot be prolonged any more to `emit`. */
void coalescer_add(struct coalescer *coalescer, const struct sample *sample,
                   void (*emit)(void *context, const struct sample *sample), void *context);
void coalescer_clear(struct coalescer *coalescer);
