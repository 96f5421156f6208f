/* Which thread to stop on a CPU that several want.
 *
 * A thread stays seized until it runs, and while it is seized its own program cannot trace it, as
 * LeakSanitizer does. Our waking makes the scheduler choose anew, so even the thread that we preempt may not
 * run next. On a contended CPU the worker therefore wakes twice. The first waking only probes the threads'
 * run times, and the second stops the thread that has run in between. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

/* At a tick: the thread that has had this CPU to itself since its last stop, or NULL. It needs no probe, and
 * must be sampled at once. */
struct thread_sampler *find_sole_runner(struct thread_sampler *const *samplers, size_t count,
                                        const struct tick *tick);
/* At a tick. If it returns true, it has probed, and the round must wait for a second waking. */
bool probe_running_thread(struct thread_sampler *const *samplers, size_t count, const struct tick *tick,
                          int cpu_count);

bool is_about_to_trace_itself(pid_t pid);
