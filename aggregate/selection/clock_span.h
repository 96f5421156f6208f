/* --time with times of day. */
#pragma once

#include "aggregate/selection.h"

/* Sets `from_ns` and `to_ns` from those ends that were given by the clock. */
bool resolve_clock_span(struct filters *filters, const struct profile *profile, struct error *err);
