#include "sampler/stack_copy_size.h"

#include "base/clock.h"
#include "base/memory.h"

enum { FIRST_COPY = 32 << 10, SMALLEST_COPY = 4 << 10, TRUSTED_COPY = 256 << 10, LARGEST_COPY = 8 << 20 };
/* Each walk that needs less takes a sixteenth off the size, down to one that costs next to nothing. */
enum { SHRINK_DIVISOR = 16, SHRUNK_SIZE = FIRST_COPY / 2 };

bool stack_extent_knows(const struct stack_extent *extent, uint64_t sp)
{
    return sp >= extent->low && sp < extent->top;
}

uint64_t stack_extent_end(const struct stack_extent *extent, uint64_t sp)
{
    uint64_t recent = extent->recent_size, size = excess(extent->top, sp);
    /* A far top is more likely that of another coroutine's stack than the end of this one. */
    if (size == 0 || (size > MAX(4 * recent, TRUSTED_COPY) && !stack_extent_knows(extent, sp)))
        size = recent ? MAX(2 * recent, SMALLEST_COPY) : FIRST_COPY;
    return sp + MIN(size, LARGEST_COPY);
}

void stack_extent_learn(struct stack_extent *extent, struct address_range last, uint64_t size, bool is_whole)
{
    uint64_t recent = extent->recent_size;
    if (recent > SHRUNK_SIZE)
        recent -= recent / SHRINK_DIVISOR;
    extent->recent_size = MAX(recent, MIN(size, LARGEST_COPY));
    if (last.end == extent->top) {
        extent->low = MIN(extent->low, last.start);
    } else if (is_whole || last.end > extent->top) {
        /* A cut walk has not seen the top, but what it did need counts. */
        extent->low = last.start;
        extent->top = last.end;
    }
}

void stack_extent_grow(struct stack_extent *extent, uint64_t size)
{
    extent->top = 0;
    extent->recent_size = MAX(extent->recent_size, MIN(MAX(2 * size, SHRUNK_SIZE), LARGEST_COPY));
}

void stack_extent_add_extra(struct stack_extent *extent, struct address_range range)
{
    for (size_t i = 0; i < EXTRA_RANGES; i++)
        if (range.start >= extent->extra[i][0] && range.end <= extent->extra[i][1])
            return;
    size_t oldest = extent->extra_count++ % EXTRA_RANGES;
    extent->extra[oldest][0] = range.start;
    extent->extra[oldest][1] = range.end;
}
