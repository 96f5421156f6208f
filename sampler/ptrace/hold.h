/* The three steps for a thread that has stopped. Everything between the first and the last is pause. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

void hold_begin(struct follow *follow, const struct round *round);
void hold_capture(struct follow *follow, const struct round *round);
void hold_end(struct follow *follow, const struct round *round);

/* All three. */
void hold_sample(struct follow *follow, const struct round *round);

static inline struct follow *follow_of(struct tracee *tracee)
{
    return (struct follow *)((char *)tracee - offsetof(struct follow, tracee));
}
