/* Finds a frame's size by simulating the code from the function's start, along every path, to a position. */
#pragma once

#include "unwind/code/code.h"

struct code_range {
    uint64_t start, end;
};

/* sp and fp at `position`, relative to what sp was at the function's start. Where paths disagree, as after
 * alloca(), a value is unknown. False if no path leads there. */
bool state_from_function_start(struct code *code, struct code_range function, struct code_position position,
                               struct stack_state *state);
/* The same where the function's bounds are not known: it lies somewhere in `within`. */
bool state_from_likely_start(struct code *code, struct code_range within, struct code_position position,
                             struct stack_state *state);

/* The layout by every means that needs no table: from the path to the function's return or, where that fails,
 * from its likely start. */
bool layout_from_code(struct code *code, struct code_range within, struct code_position position,
                      struct frame_layout *layout);
