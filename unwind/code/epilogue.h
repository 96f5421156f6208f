/* Finds a frame's layout by following the code from a position to the function's return.
 * This needs neither tables nor the function's start. */
#pragma once

#include "unwind/code/code.h"

enum epilogue_search {
    /* A short look, up to the first call. It shows whether a frame pointer is not set yet or no longer. */
    SEARCH_NEARBY,
    SEARCH_RETURNS,
    /* Goes through computed jumps too, which may be tail calls or switches. The least certain. */
    SEARCH_TAIL_CALLS,
};

bool layout_from_epilogue(struct code *code, struct code_position position, enum epilogue_search how,
                          struct frame_layout *layout);
