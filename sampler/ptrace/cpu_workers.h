/* The stoppers: a thread of ours on each CPU on which the target runs, started when first needed. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"
#include "sampler/tick_schedule.h"

#include <sched.h>

struct cpu_workers {
    struct tick_schedule schedule;
    struct sample_queue queue;
    struct sample_walker *walker;
    bool freeze;
    atomic_bool *ending;
    atomic_bool congested; /* the front is not reading */
    cpu_set_t allowed_cpus;

    pthread_mutex_t lock;
    struct stopper **stoppers; /* by CPU + 1: the first is not pinned */
    size_t stopper_count;

    atomic_int running_count;
    atomic_int mode; /* the worst enum stop_mode so far, or -1 */
    atomic_bool slowed, failed;
    atomic_uint gaps;
    _Atomic uint64_t missed_ticks, missed_below, repaired_calls, disturbed_calls;
};

/* The schedule is set before the first thread is assigned. */
struct cpu_workers *cpu_workers_create(struct sample_walker *walker, bool freeze, atomic_bool *ending);

/* Hands a thread to the stopper for its CPU, which looks at it from `follow->next_tick` on. */
void cpu_workers_assign(struct cpu_workers *workers, struct follow *follow);
void cpu_workers_note_missed(struct cpu_workers *workers, uint64_t first_tick, uint64_t end_tick);
void cpu_workers_note_mode(struct cpu_workers *workers, enum stop_mode mode);
void cpu_workers_note_exit(struct cpu_workers *workers);

/* Once `ending` is set: waits until every stopper has released its threads, or until the deadline. */
void cpu_workers_wind_down(struct cpu_workers *workers, uint64_t deadline_ns);
