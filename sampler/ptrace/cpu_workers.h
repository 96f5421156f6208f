/* The sample source that stops threads: a worker thread of ours on each CPU on which the target runs, started
 * when first needed. It wakes at each tick and samples the active threads of its CPU. Waking by its own timer
 * on that CPU is what makes a sample fall where the target really was. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/tick_schedule.h"

struct sample_walker;

/* All three must outlive the workers, and the schedule be set before the first thread is added. */
struct cpu_workers *cpu_workers_create(const struct tick_schedule *schedule, struct sample_queue *queue,
                                       struct sample_walker *walker, bool freeze, atomic_bool *ending);

/* Its samples arrive in the queue, until a SAMPLE_IDLE or SAMPLE_GONE gives it back. */
void cpu_workers_add(struct cpu_workers *workers, struct thread_sampler *sampler);
/* While the front does not read, ticks are left out. */
void cpu_workers_set_congested(struct cpu_workers *workers, bool is_congested);

/* Fills in the missed ticks, the repairs, the mode, the gaps and `slowed`. Where no worker was ever needed,
 * `probe_mode` finds out what one would get, at the cost of pinning the caller. */
void cpu_workers_count(struct cpu_workers *workers, bool probe_mode, struct checkpoint *checkpoint);
/* Whether a worker could not be started, which sets `ending`. */
bool cpu_workers_have_failed(const struct cpu_workers *workers);

/* Once `ending` is set: waits until every worker has released its threads, or until the deadline. */
void cpu_workers_await_exit(struct cpu_workers *workers, uint64_t deadline_ns);
