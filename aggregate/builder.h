/* Builds a profile from what a sample source reports. The source numbers its processes and threads densely
 * from 0, and may use the number of one that has ended again. So it does with its modules. The present
 * moment is `duration_ns` and `ticks` of the profile's run, which the source keeps up to date. */
#pragma once

#include "aggregate/profile_copy.h"
#include "aggregate/time_attribution.h"

/* One thread at one tick. A blocked thread is taken to stay where it is until its next sample. */
struct source_sample {
    uint32_t thread;
    uint64_t tick, ticks;
    uint64_t skipped_ticks; /* left out before it; it is weighted for these too */
    uint64_t run_ns;        /* the thread's CPU time by then, where it ran on a contended CPU; or 0 */
    enum state state;
    bool in_system_call;
    bool in_fault;               /* in the kernel for any other reason */
    enum sampling_method method; /* or 0. With SAMPLED_BY_PERF it stands for a period of CPU time */
    bool misses_kernel;          /* its perf event sees only user code */
    bool remote;                 /* taken by a stop from another CPU */
    bool is_punctual;            /* by a stop at the very tick, a moment that the target has no part in */
    const struct frame *frames;  /* leaf first */
    size_t depth;
    bool truncated, holds_gil;
    const struct stack_context *context;
    bool same_stack; /* as in the thread's previous sample, which spares a look-up */
};

struct source_process {
    uint32_t id;
    pid_t pid, parent_pid;
    const char *name, *command_line;
    uint64_t cpu_ns; /* of all its threads since the run began, also of those that were never sampled */
    uint64_t user_ns, system_ns; /* as in profile_process */
    bool ended;
};

struct source_thread {
    uint32_t id;
    pid_t tid;
    const char *name;
    struct source_process process;
    uint64_t start_ns, end_ns; /* start_ns is 0 for one that was there from the start */
    bool ended;
    struct thread_totals totals;
};

typedef void sample_receiver(void *context, const struct sample *sample);

/* `receive` also gets each sample that goes into the profile. The profile is borrowed. */
struct profile_builder *builder_create(struct profile *profile, sample_receiver *receive, void *context);
void builder_destroy(struct profile_builder *builder);

/* The source has given this number to a module: the next one, or that of a module that it has forgotten. */
void builder_add_module(struct profile_builder *builder, uint32_t number, struct profile_module module);
/* How many numbers are in use. */
uint32_t builder_module_count(const struct profile_builder *builder);
/* From the source's number to the profile's id, and back: NO_ID where the number is another module's by now.
 * The two are equal until a number is used again, or the builder moves. */
uint32_t builder_module_id(const struct profile_builder *builder, uint32_t number);
uint32_t builder_module_number(const struct profile_builder *builder, uint32_t id);

void builder_begin_process(struct profile_builder *builder, const struct source_process *process);
/* The sample has no weight, and is not in the profile, until its thread is updated. */
void builder_add_sample(struct profile_builder *builder, const struct source_sample *sample);
/* For a counter's sample, of which only the thread, the tick and the stack are used. */
void builder_add_count(struct profile_builder *builder, const struct source_sample *sample,
                       const struct counted_events *counted);
/* The thread has left its last stack by this tick, and could not be sampled in its new one. */
void builder_miss_sample(struct profile_builder *builder, uint32_t thread, uint64_t tick);
/* For what is learnt late: see attribution_replace_stacks(). */
void builder_replace_stacks(struct profile_builder *builder, uint32_t thread, uint64_t tick,
                            stack_replacer *replace, void *context);

/* Shares the thread's totals out among its new samples, and adds those to the profile. Call it regularly,
 * and a last time when the thread or the run has ended. */
void builder_update_thread(struct profile_builder *builder, const struct source_thread *thread,
                           bool run_ended);
/* The same for a process, after its threads. CPU time that they do not explain goes to the samples of
 * short-lived threads (short_lives.h), and the rest becomes "[unsampled]". */
void builder_update_process(struct profile_builder *builder, const struct source_process *process,
                            bool run_ended);
/* CPU time that belongs to no known thread. */
void builder_add_unsampled(struct profile_builder *builder, const struct source_process *process,
                           uint64_t cpu_ns);
/* The CPU time so far of descendants that the source never met. */
void builder_update_unseen_children(struct profile_builder *builder, uint64_t cpu_ns);
/* At the end: all that the run's counters have counted. What no thread has had becomes "[unsampled]", in
 * `process` if that was the only one, and else, with NULL, in a row of its own. */
void builder_add_counter_totals(struct profile_builder *builder, const struct source_process *process,
                                const uint64_t *totals);

/* Copies all that it still needs of its profile, and takes the ids of the copy. The caller must then give the
 * profile the copy's contents. */
void builder_move(struct profile_builder *builder, struct profile_copy *copy);
