#include "diagnose/spin_detector.h"

#include "base/memory.h"

#include <stdlib.h>

enum { LOOP_BYTES = 512 };

static bool is_near(struct frame a, struct frame b)
{
    return a.module == b.module && MAX(a.address, b.address) - MIN(a.address, b.address) <= LOOP_BYTES;
}

static void note_leaf(struct spin_detector *busy, struct frame leaf)
{
    for (unsigned i = 0; i < MIN(busy->leaf_count, FEW_PLACES); i++)
        if (is_near(busy->leaves[i], leaf))
            return;
    if (busy->leaf_count < FEW_PLACES)
        busy->leaves[busy->leaf_count] = leaf;
    busy->leaf_count = MIN(busy->leaf_count + 1, FEW_PLACES + 1);
}

/* Two stacks that part at one height are there in the same function, unless the call into it is indirect. */
static void narrow_loop(struct spin_detector *busy, const struct frame *frames, size_t depth)
{
    size_t most = MIN(busy->loop_height, depth), height = 1;
    while (height < most && busy->frames[busy->depth - height].address == frames[depth - height].address)
        height++;
    struct frame first = busy->frames[busy->depth - height], latest = frames[depth - height];
    if (height < busy->loop_height)
        busy->loop_low = busy->loop_high = first.address;
    busy->loop_height = height;
    busy->loop_low = MIN(busy->loop_low, latest.address);
    busy->loop_high = first.module == latest.module ? MAX(busy->loop_high, latest.address) : UINT64_MAX;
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

void spin_detector_add_sample(struct spin_detector *busy, const struct frame *frames, size_t depth)
{
    if (busy->samples++ == 0) {
        busy->frames = duplicate(frames, depth * sizeof *frames);
        busy->loop_height = busy->depth = depth;
        busy->loop_low = busy->loop_high = frames[0].address;
    }
    narrow_loop(busy, frames, depth);
    note_leaf(busy, frames[0]);
    busy->recurses = busy->recurses || recurses_within(frames, depth, depth - busy->loop_height);
}

void spin_detector_clear(struct spin_detector *busy)
{
    free(busy->frames);
    *busy = (struct spin_detector){0};
}

ptrdiff_t spin_detector_loop_frame(const struct spin_detector *busy)
{
    bool is_short = busy->loop_high - busy->loop_low <= LOOP_BYTES;
    bool calls_little = busy->leaf_count <= MIN(FEW_PLACES, busy->samples / 2 + 1);
    return is_short && calls_little && !busy->recurses ? (ptrdiff_t)(busy->depth - busy->loop_height) : -1;
}
