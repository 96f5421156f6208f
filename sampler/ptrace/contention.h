/* Which thread to stop on a CPU that several want.
 *
 * A thread stays seized until it runs, and while it is seized its own program cannot trace it, as
 * LeakSanitizer does. Our waking makes the scheduler choose anew, so even the thread that we preempt may not
 * run next. On a contended CPU the stopper therefore wakes twice, and stops only a thread that has run in
 * between. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

/* At a tick. If it returns true, the round must wait for a second waking. */
bool contention_probe(struct follow *const *follows, size_t count, const struct round *round, int cpu_count);

/* After each reading of the thread's times. */
void contention_note(struct follow *follow, const struct sched_times *before);
/* For a runnable thread. One that has gone without a sample for long is stopped in any case. */
bool contention_allows_stop(struct follow *follow, const struct round *round);
