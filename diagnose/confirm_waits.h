/* Confirms waits before a verdict rests on them. Threads are sampled one after another, and their locks read
 * later still, so a cycle in what was read may never have existed. It did if the locks read the same a second
 * time, and none of its threads ran meanwhile. */
#pragma once

#include "diagnose/context.h"

/* `threads` has a flag for each of the diagnosis's: set for those to confirm. Clears it for a thread that
 * does not stay in the same wait, on the same holder or peers, for at least `hold_ns`. */
void confirm_waits(struct dump_context *context, bool *threads, uint64_t hold_ns);

/* Sets `moved` for a waiting thread that has run since its sample, other than for a stop of ours. */
void check_for_movement(struct dump_context *context, struct dump_thread *thread);
