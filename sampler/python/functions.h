/* Gives Python functions their frames. Each top-level package, or script, is a module, and the front is told
 * of each function before its first frame. */
#pragma once

#include "sampler/python/heap_reader.h"
#include "sampler/sampled_thread.h"
#include "sampler/socket_channel.h"
#include "unwind/unwind.h"

struct python_functions *python_functions_create(struct channel_writer *channel, struct unwinder *unwinder);

struct frame python_frame_of_call(struct python_functions *functions, const struct sampled_process *process,
                                  const struct python_target *target, const struct python_call *call);
struct frame python_frame_of_built_in(struct python_functions *functions,
                                      const struct sampled_process *process, const char *name);
