/* Tells a thread that spins from one that works, by a few samples of its stack. */
#pragma once

#include "diagnose/hot_frames.h"

enum { FEW_PLACES = 6 };

/* Zeroed at first. */
struct spin_detector {
    unsigned samples;     /* taken while it ran */
    struct frame *frames; /* of the first of them, leaf first */
    size_t depth;
    /* Its loop is the innermost frame that every sample had: this many frames from the root, at addresses
     * within these bounds. */
    size_t loop_height;
    uint64_t loop_low, loop_high;
    struct frame leaves[FEW_PLACES]; /* an address in each stretch of code that a sample ended in */
    unsigned leaf_count;             /* FEW_PLACES + 1 where there were more */
    struct kept_stacks kept;
    bool recurses; /* inside its loop: such a thread works, however little code it runs */
};

/* `depth` is at least 1. */
void spin_detector_add_sample(struct spin_detector *detector, const struct frame *frames, size_t depth);
void spin_detector_clear(struct spin_detector *detector);
/* The index in `frames` of the one short loop that the thread never left; or -1. */
ptrdiff_t spin_detector_loop_frame(const struct spin_detector *detector);
