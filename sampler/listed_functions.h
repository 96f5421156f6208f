/* Gives frames to functions that no file names. Each package of them is a module, and the front is told of
 * each function before its first frame. */
#pragma once

#include "sampler/sampled_thread.h"
#include "sampler/socket_channel.h"
#include "symbols/symbols.h"
#include "unwind/unwind.h"

struct listed_functions *listed_functions_create(struct channel_writer *channel, struct unwinder *unwinder);

/* For a run of days, whose targets may make new functions for ever. Once there are many, it begins a new
 * generation, in which all are listed afresh, and returns true. Frames last until the renewal after next. */
bool listed_functions_renew(struct listed_functions *functions);
uint32_t listed_functions_generation(const struct listed_functions *functions);

/* The frame at line 0, of kind FRAME_NATIVE. `function.file` is "" where there is none. */
struct frame listed_function_frame(struct listed_functions *functions, const struct sampled_process *process,
                                   enum module_kind kind, const char *package,
                                   struct symbol_function function);
