/* --freeze: all threads as they stand at one instant. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

/* Holds the running threads together until no other has moved, for less than a millisecond, and samples them.
 * Sets the alarm, reorders `samplers`, and marks those that have ended as gone. */
void freeze_round(struct thread_sampler **samplers, size_t count, struct round *round);
