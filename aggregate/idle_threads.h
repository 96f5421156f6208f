/* Which threads are idle: those that stay in one wait, even if a timer wakes them now and then. */
#pragma once

#include "aggregate/profile.h"

/* Sets `ran` for each thread whose tallies show that it is not idle. */
void mark_busy_threads(struct profile *profile);
