/* The processes that run on this machine, as a target. */
#pragma once

#include "target/target.h"

/* It may fork a worker, and reaps no other child. The caller may replace read_resident(), as the sampler does
 * to keep what a walk has read. */
struct target *live_target_create(void);
/* Forks that worker now, for a caller that has time to spare and will read memory later. */
void live_target_prepare(struct target *target);
/* After close_process() for each of its processes. */
void live_target_destroy(struct target *target);
