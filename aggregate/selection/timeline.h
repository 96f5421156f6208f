/* Where a sample's weight lies in time. Its ticks do not tell: it also stands for ticks that were missed, and
 * for time that no sample met. But a thread's weights add up to its life, so they are laid end to end, and no
 * span of time holds more of one thread than its length. */
#pragma once

#include "aggregate/profile.h"

/* By thread id, before the first sample. The caller frees the array. */
struct thread_timeline *timelines_create(const struct profile *profile);

/* Moves the sample from its ticks to the time that it counts for. It must be given all of a thread's samples,
 * in order. Their starts stay in order, and so do their ends. */
void timeline_place(struct thread_timeline *timelines, const struct profile *profile, struct sample *sample);

/* Cuts a sample, which may be a long wait, down to a span. False if nothing is left. */
bool sample_clip(struct sample *sample, uint64_t from_ns, uint64_t to_ns);
