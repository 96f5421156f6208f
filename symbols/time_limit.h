/* Breaks off library code that hostile input can keep busy for ever. */
#pragma once

#include <stdint.h>

/* Calls `work`, and jumps out of it once it has used `limit_ns` of CPU time; so it must hold no lock and own
 * nothing. Takes SIGVTALRM. */
void run_with_time_limit(void (*work)(void *context), void *context, uint64_t limit_ns);
