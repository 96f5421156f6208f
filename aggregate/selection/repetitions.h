/* The runs that a profile is made of, for a comparison. Any other profile is one run. */
#pragma once

#include "aggregate/selection.h"

uint32_t repetition_count(const struct profile *profile);
struct repetition repetition_at(const struct profile *profile, uint32_t index);
struct repetition repetition_of_thread(const struct profile *profile, uint32_t thread);

/* The part of a run that --time keeps, on the profile's timeline. */
struct time_span {
    uint64_t from_ns, to_ns;
};

/* Without an end in --time, `to_ns` is UINT64_MAX: weights may reach a little past the run. */
struct time_span repetition_span(const struct repetition *run, const struct filters *filters);
uint64_t repetition_kept_ns(const struct repetition *run, const struct filters *filters);
