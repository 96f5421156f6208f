/* Gives frames to functions that no file names. Each package of them is a module, and the front is told of
 * each function before its first frame. */
#pragma once

#include "sampler/sampled_thread.h"
#include "sampler/socket_channel.h"
#include "symbols/symbols.h"
#include "unwind/unwind.h"

struct listed_functions *listed_functions_create(struct channel_writer *channel, struct unwinder *unwinder);

/* The frame at line 0, of kind FRAME_NATIVE. `function.file` is "" where there is none. */
struct frame listed_function_frame(struct listed_functions *functions, const struct sampled_process *process,
                                   enum module_kind kind, const char *package,
                                   struct symbol_function function);
