/* Samples one active thread: gathers what the state machine (tick_state_machine.h) asks for, and does what it
 * decides. One CPU worker at a time has it. */
#pragma once

#include "attach/tracer.h"
#include "sampler/ptrace/syscall_following_budget.h"
#include "sampler/ptrace/tick_state_machine.h"
#include "sampler/ptrace/waking_rate.h"
#include "sampler/sample_queue.h"

/* How much of a thread's CPU time is in calls that a stop would cut, by its perf event. */
struct call_exposure {
    uint64_t samples, samples_in_calls;
    uint64_t first_run_ns, first_system_ns;
};

struct thread_sampler {
    struct tracee tracee;
    struct sampled_thread *thread;
    struct thread_files files;
    struct thread_state state;
    struct perf_sampler perf;
    struct call_exposure exposure;
    struct following_budget budget;
    struct waking_rate wakings;
    struct raw_sample *held_sample;
    struct raw_sample *perf_samples; /* of this tick, until they are queued */
    bool is_served_by_perf;          /* at the last tick */
    struct sched_times probed_times;
    bool has_own_cpu; /* at this tick, whose reading of its times is then `probed_times` */
    uint64_t read_ns; /* when this tick's first fact was read */
    uint64_t next_tick, handed_over_tick;
    uint64_t created_ns;
    bool is_stop_punctual; /* the last that was asked for */
    bool is_gone;

    /* What we have cost it since its last sample. */
    uint64_t requeued_ns, reported_call_stops;
    bool was_probed;
};

/* Of all CPU workers together. */
struct sampling_counts {
    atomic_uint gaps;                    /* enum gap */
    _Atomic uint64_t running_samples[2]; /* from the thread's own CPU, and from another */
};

/* One CPU worker's pass over its threads. */
struct round {
    struct tick tick;
    uint64_t tick_ns; /* the tick's own time. A round for threads that have come since is due later */
    struct tracer *tracer;
    struct sample_queue *queue;
    struct sample_walker *walker;
    struct sampling_counts *counts;
    bool in_place;    /* all running threads are held, and there is time to walk them */
    uint64_t changes; /* counts the stops asked for, and the new waits seen */
};

enum tick_outcome {
    TICK_DONE,      /* it has been reported, or asked to stop */
    TICK_HAND_OVER, /* it runs on another CPU */
    TICK_IDLE,
    TICK_GONE,
};

/* Descriptors of its files in /proc stay open if their numbers are below `keep_below`. */
struct thread_sampler *thread_sampler_create(struct sampled_thread *thread, struct perf_context *perf,
                                             uint64_t first_tick, int keep_below);
void thread_sampler_destroy(struct thread_sampler *sampler);

enum tick_outcome thread_sampler_tick(struct thread_sampler *sampler, struct round *round);
/* At the end of the run: queues what its perf events still hold. */
void thread_sampler_flush(struct thread_sampler *sampler, const struct round *round);
/* Gives the thread back to the main loop, after TICK_IDLE or TICK_GONE. */
void thread_sampler_retire(struct thread_sampler *sampler, const struct round *round,
                           enum tick_outcome outcome);

/* The three steps for a thread that has stopped. Everything between the first and the last is pause. */
void thread_sampler_note_stop(struct thread_sampler *sampler, const struct round *round);
void thread_sampler_capture(struct thread_sampler *sampler, const struct round *round);
void thread_sampler_release(struct thread_sampler *sampler, const struct round *round);

/* The CPU from which the thread should be stopped, by a new reading; or NO_CPU. */
int thread_sampler_find_cpu(struct thread_sampler *sampler);

static inline struct thread_sampler *thread_sampler_of(struct tracee *tracee)
{
    return (struct thread_sampler *)((char *)tracee - offsetof(struct thread_sampler, tracee));
}
