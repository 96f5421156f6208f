/* Ends the stack of a wait at the public call, so that every view lists the wait by that. */
#pragma once

#include "aggregate/profile.h"

/* By location id: whether some thread was blocked in a call there. The caller frees the array. */
bool *find_wait_locations(const struct profile *profile);

/* The innermost frame to show: a level of the stack, and one of that location's places. */
struct stack_position {
    uint32_t level, place;
};

struct stack_position find_public_call(const struct profile *profile, const bool *wait_locations,
                                       const struct stack *stack);
