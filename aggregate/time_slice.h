/* A stretch of a live run, in memory: its samples, and the profile's totals when it began. Slices let a run
 * without an end keep only its latest part. They have the ids of that run's profile. */
#pragma once

#include "aggregate/profile_copy.h"

/* Begins at the profile's present moment. */
struct time_slice *slice_create(const struct profile *profile);
/* Accepts NULL. */
void slice_destroy(struct time_slice *slice);

void slice_add(struct time_slice *slice, const struct sample *sample);
/* Gives back the room for further samples. */
void slice_close(struct time_slice *slice);

uint64_t slice_start_ns(const struct time_slice *slice);
bool slice_is_empty(struct time_slice *slice);

/* Sets the flags of the threads that have a sample in it. */
void slice_mark_threads(struct time_slice *slice, bool *has_sample);
/* Gives it the ids of the copy. Its marked threads must have been copied. */
void slice_move(struct time_slice *slice, struct profile_copy *copy);

/* The profile that a run would have given from the start of the first slice to the present moment of `whole`,
 * with its samples. The slices follow one another up to that moment. */
struct profile *slices_to_profile(struct time_slice *const *slices, size_t count,
                                  const struct profile *whole);
