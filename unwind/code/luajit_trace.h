/* A trace of LuaJIT runs in the interpreter's frame, with some room of its own below. A loop leaves only
 * through a handler that takes sp from the heap, so no return shows the frame's size. */
#pragma once

#include "unwind/code/simulation.h"

/* False unless `pc` is in such a trace, which then begins in `within`. */
bool layout_from_luajit_trace(struct code *code, struct code_range within, uint64_t pc,
                              struct frame_layout *layout);
