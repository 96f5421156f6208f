/* An idle thread waits for as long as the run lasts. So where the work takes longer, all those waits do too,
 * and would pass for the largest change. */
#pragma once

#include "aggregate/comparison.h"

/* Fills `is_idle`. */
void find_idle_waits(struct comparison *comparison);
