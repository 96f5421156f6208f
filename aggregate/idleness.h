/* Which threads are idle: those that stay in one wait, also if a timer wakes them now and then. */
#pragma once

#include "aggregate/profile.h"

/* Sets `ran` for each thread whose tallies show that it is not. */
void idleness_judge(struct profile *profile);
