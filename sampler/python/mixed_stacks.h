/* Puts a thread's Python frames among the native ones of its walk. For whoever holds the unwinder. */
#pragma once

#include "sampler/listed_functions.h"
#include "sampler/sample_queue.h"

/* `rules` is from unwind_workers_create(). */
struct mixed_stacks *mixed_stacks_create(struct channel_writer *channel, struct listed_functions *functions,
                                         struct rule_service *rules);

/* Changes the walk's frames, which then last until the next call, and its end. False if the sample should be
 * taken again. May read the frames of a thread that is still blocked. */
bool mixed_stacks_merge(struct mixed_stacks *stacks, const struct raw_sample *sample, struct walk *walk);
/* Whether the thread of the last merge is known to have held the GIL. */
bool mixed_stacks_holds_gil(const struct mixed_stacks *stacks);
/* Another module may get its id. */
void mixed_stacks_forget_module(struct mixed_stacks *stacks, uint32_t module);
/* The bits of `enum gap` that say where Python frames are missing. */
unsigned mixed_stacks_gaps(const struct mixed_stacks *stacks);

void python_process_clear(struct python_process *process);
