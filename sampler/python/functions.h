/* Gives Python functions their frames. Each top-level package, or script, is a module. */
#pragma once

#include "sampler/listed_functions.h"
#include "sampler/python/heap_reader.h"

struct python_functions *python_functions_create(struct listed_functions *listed);

struct frame python_frame_of_call(struct python_functions *functions, const struct sampled_process *process,
                                  const struct python_target *target, const struct python_call *call);
struct frame python_frame_of_built_in(struct python_functions *functions,
                                      const struct sampled_process *process, const char *name);
