/* What the main loop looks up for a thread without a stop: its thread states and its name. */
#pragma once

#include "sampler/python/heap_reader.h"
#include "sampler/sampled_thread.h"

struct python_target python_target_of(const struct sampled_thread *thread,
                                      const struct python_instance *instance);

/* Sets the thread's hints from the list of all thread states. That is read again if it is older than
 * `since_ns` and has nothing new for this thread. */
void python_find_states(struct sampled_thread *thread, struct python_instance *instance, uint64_t since_ns);

/* Reads the thread's name if that is due. True if it has changed. */
bool python_update_name(struct sampled_thread *thread, struct python_instance *instance);
