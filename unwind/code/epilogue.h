/* Finds a frame's layout by simulating the code from a position to the function's return.
 * This needs neither tables nor the function's start. */
#pragma once

#include "unwind/code/simulation.h"

enum epilogue_search {
    /* Goes past calls, to a return or to a tail call into another module. */
    SEARCH_RETURNS,
    /* Goes through computed jumps too, which may be tail calls, switches or an interpreter's. The least
     * certain. */
    SEARCH_TAIL_CALLS,
};

bool layout_from_epilogue(struct code *code, struct code_position position, enum epilogue_search how,
                          struct frame_layout *layout);

/* From nothing but a return within `function`. */
bool layout_from_return(struct code *code, struct code_range function, struct code_position position,
                        struct frame_layout *layout);
/* The same, where that is a few instructions on, with no call before it. The most certain. */
bool layout_from_nearby_return(struct code *code, struct code_range function, uint64_t pc,
                               struct frame_layout *layout);

/* What the code that follows a position shows of its frame, whether it returns or not. */
struct frame_signs {
    bool addresses_by_fp; /* with the value that fp has at the position */
    bool has_computed_jump;
    bool has_callers_fp; /* it has just taken fp back, or is about to return without doing so */
};

/* As layout_from_epilogue() with SEARCH_RETURNS. */
bool layout_and_signs(struct code *code, struct code_position position, struct frame_layout *layout,
                      struct frame_signs *signs);

/* Whether the straight run of instructions that leads to `pc` has popped fp. */
bool has_just_restored_fp(struct code *code, uint64_t pc);
bool copies_sp_to_fp(struct code *code, uint64_t address);
