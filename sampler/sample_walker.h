/* Where attach/ meets unwind/: takes snapshots of the right size, walks them, and sends the observations. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/socket_channel.h"

struct rule_service;
struct target;

/* For live processes. */
struct sample_walker *sample_walker_create(struct channel_writer *channel, struct rule_service *rules,
                                           bool reuses_module_ids);
/* For a core's, whose samples are only reported. */
struct sample_walker *sample_walker_create_for(struct target *target, struct channel_writer *channel,
                                               struct rule_service *rules, bool reuses_module_ids);

/* For CPU workers. Each makes `sample`, whose registers are set, a SAMPLE_SNAPSHOT or a SAMPLE_WALKED. */
void sample_walker_copy_stack(struct raw_sample *sample);
/* For a held thread. Reads no file and waits for no lock. With `in_place` it is walked through ptrace, if
 * earlier walks have prepared the way. ptrace waits for the mmap lock, so no thread of the process may run.
 */
void sample_walker_capture(struct sample_walker *walker, struct raw_sample *sample, bool in_place);

/* For the main loop. The first comes before any sample that has a kernel stack. */
void sample_walker_announce_kernel(struct sample_walker *walker);
void sample_walker_add_process(struct sample_walker *walker, struct sampled_process *process, pid_t live_tid);
void sample_walker_remove_process(struct sample_walker *walker, struct sampled_process *process);
void sample_walker_close_idle_modules(struct sample_walker *walker);
/* As listed_functions_renew(). If so, the stacks of these processes' threads are to be taken again. */
bool sample_walker_renew_functions(struct sample_walker *walker, struct sampled_process *const *processes,
                                   size_t count);
/* Like sample_walker_copy_stack(), for up to MOST_BATCHED_STACKS new threads of one process. If that times
 * out, they are left as they were, and their walks read the stacks. */
void sample_walker_copy_stacks(struct raw_sample *samples, size_t count);
/* Walks the sample if need be, and sends its observation. */
void sample_walker_report(struct sample_walker *walker, const struct raw_sample *sample);
/* The bits of `enum gap` that the walks so far have met. */
unsigned sample_walker_gaps(const struct sample_walker *walker);
