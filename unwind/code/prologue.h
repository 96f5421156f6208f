/* Finds a frame's size by simulating the code from the function's start, along every path, to a position. */
#pragma once

#include "unwind/code/simulation.h"

/* The registers at `position`, in terms of those at the function's start. Where paths disagree, as after
 * alloca(), a value is unknown. False if no path leads there. */
bool state_from_function_start(struct code *code, struct code_range function, struct code_position position,
                               struct stack_state *state);
/* The same where the function's bounds are not known: it lies somewhere in `within`. */
bool state_from_likely_start(struct code *code, struct code_range within, struct code_position position,
                             struct stack_state *state);

/* The same, from the nearest prologue before the position that makes a standard frame, and only where that
 * frame still stands. It needs no boundaries between instructions, so data may lie among the code. */
bool state_from_frame_prologue(struct code *code, struct code_range within, struct code_position position,
                               struct stack_state *state);

/* For a state that one of those has given. */
bool layout_from_state(const struct stack_state *state, struct frame_layout *layout);
/* fp - sp, if the function has made fp point into a frame of fixed size. */
bool fp_offset_in(const struct stack_state *state, int64_t *offset);

/* For a position from which no return is found: from the likely start, or else through computed jumps. */
bool layout_without_return(struct code *code, struct code_range within, struct code_position position,
                           struct frame_layout *layout);
/* The layout by every means that needs no table: from the path to the function's return or, where that fails,
 * from its likely start. */
bool layout_from_code(struct code *code, struct code_range within, struct code_position position,
                      struct frame_layout *layout);
