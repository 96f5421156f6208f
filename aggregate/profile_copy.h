/* Copies a part of a profile into a new one: what is asked for, and all that it refers to. */
#pragma once

#include "aggregate/profile.h"

struct profile_copy {
    const struct profile *from;
    struct profile *to; /* the caller's */
    /* By the id in `from`: the id in `to`, or NO_ID for what has not been copied. */
    uint32_t *processes, *threads, *modules, *locations, *stacks;
};

/* The new profile begins with only the run. `from` must not change until profile_copy_end(). */
struct profile_copy profile_copy_begin(const struct profile *from);
void profile_copy_end(struct profile_copy *copy);

/* Each takes an id in `from`, or NO_ID, and returns the one in `to`. */
uint32_t copy_process(struct profile_copy *copy, uint32_t id);
uint32_t copy_thread(struct profile_copy *copy, uint32_t id);
uint32_t copy_module(struct profile_copy *copy, uint32_t id);
uint32_t copy_stack(struct profile_copy *copy, uint32_t id);
/* The threads whose flag is set, and their processes, in the order that they have in `from`. */
void copy_threads(struct profile_copy *copy, const bool *is_wanted);
/* Gives the sample its ids in `to`, and does not count it there. */
void copy_sample(struct profile_copy *copy, struct sample *sample);
