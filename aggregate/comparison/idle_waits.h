/* An idle thread waits for as long as the run lasts. So where the work takes longer, all those waits do too,
 * and would pass for the largest change. */
#pragma once

#include "aggregate/comparison.h"

/* Work that takes up this much of a run is what the run lasted for. */
#define FILLING_SHARE 0.8

/* Fills `is_idle`. */
void find_idle_waits(struct comparison *comparison);
