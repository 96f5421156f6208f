#include "diagnose/spin_detector.h"

#include "base/memory.h"

#include <stdlib.h>

enum { LOOP_BYTES = 512 };

static bool is_near(struct frame a, struct frame b)
{
    return a.module == b.module && MAX(a.address, b.address) - MIN(a.address, b.address) <= LOOP_BYTES;
}

static void note_leaf(struct spin_detector *detector, struct frame leaf)
{
    for (unsigned i = 0; i < MIN(detector->leaf_count, FEW_PLACES); i++)
        if (is_near(detector->leaves[i], leaf))
            return;
    if (detector->leaf_count < FEW_PLACES)
        detector->leaves[detector->leaf_count] = leaf;
    detector->leaf_count = MIN(detector->leaf_count + 1, FEW_PLACES + 1);
}

/* Finds the first frame from the root at which this stack differs from the first sample. Both have the same
 * caller there, so they are in the same function, unless it was called indirectly. */
static void narrow_loop(struct spin_detector *detector, const struct frame *frames, size_t depth)
{
    size_t most = MIN(detector->loop_height, depth), height = 1;
    while (height < most &&
           detector->frames[detector->depth - height].address == frames[depth - height].address)
        height++;
    struct frame first = detector->frames[detector->depth - height], latest = frames[depth - height];
    if (height < detector->loop_height)
        detector->loop_low = detector->loop_high = first.address;
    detector->loop_height = height;
    detector->loop_low = MIN(detector->loop_low, latest.address);
    detector->loop_high =
        first.module == latest.module ? MAX(detector->loop_high, latest.address) : UINT64_MAX;
}

/* Whether one of the `count` innermost frames is also further out. */
static bool recurses_within(const struct frame *frames, size_t depth, size_t count)
{
    for (size_t inner = 0; inner < count; inner++)
        for (size_t outer = inner + 1; outer < depth; outer++)
            if (frames[inner].address == frames[outer].address &&
                frames[inner].module == frames[outer].module)
                return true;
    return false;
}

void spin_detector_add_sample(struct spin_detector *detector, const struct frame *frames, size_t depth)
{
    if (detector->samples++ == 0) {
        detector->frames = duplicate(frames, depth * sizeof *frames);
        detector->loop_height = detector->depth = depth;
        detector->loop_low = detector->loop_high = frames[0].address;
    }
    kept_stacks_add(&detector->kept, frames, depth);
    narrow_loop(detector, frames, depth);
    note_leaf(detector, frames[0]);
    detector->recurses = detector->recurses || recurses_within(frames, depth, depth - detector->loop_height);
}

void spin_detector_clear(struct spin_detector *detector)
{
    free(detector->frames);
    kept_stacks_clear(&detector->kept);
    *detector = (struct spin_detector){0};
}

ptrdiff_t spin_detector_loop_frame(const struct spin_detector *detector)
{
    bool is_short = detector->loop_high - detector->loop_low <= LOOP_BYTES;
    bool calls_little = detector->leaf_count <= MIN(FEW_PLACES, detector->samples / 2 + 1);
    return is_short && calls_little && !detector->recurses
               ? (ptrdiff_t)(detector->depth - detector->loop_height)
               : -1;
}
