/* Finds a frame's layout by simulating the code from a position to the function's return.
 * This needs neither tables nor the function's start. */
#pragma once

#include "unwind/code/code.h"

enum epilogue_search {
    /* Only a few instructions, and not past a call. Enough to tell whether the position is in a prologue or
     * an epilogue, where fp does not point to this function's frame. */
    SEARCH_NEARBY,
    /* Goes past calls, to a return or to a tail call into another module. */
    SEARCH_RETURNS,
    /* Goes through computed jumps too, which may be tail calls or switches. The least certain. */
    SEARCH_TAIL_CALLS,
};

bool layout_from_epilogue(struct code *code, struct code_position position, enum epilogue_search how,
                          struct frame_layout *layout);
