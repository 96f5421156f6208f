/* Notices when an idle thread has run, without reading each one's times at every tick. A process's CPU clock
 * is the exact sum of its threads' run times, so while it moves only by what the active ones used, none has.
 */
#pragma once

#include "sampler/thread_table.h"

/* Activates the idle threads that have run. What the time does not allow is left for the next call. */
void idle_scan_run(struct thread_table *table, uint64_t deadline_ns);
