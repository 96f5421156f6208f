#include "symbols/ranges.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_RANGES = 32, SMALL_DIGIT_BITS = 8, LARGE_DIGIT_BITS = 12 };

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint32_t value)
{
    if (start < end)
        *APPEND(ranges->items, ranges->count) = (struct range){.start = start, .end = end, .value = value};
}

static void sort_by_insertion(struct range *items, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        struct range moved = items[next];
        size_t at = next;
        for (; at > 0 && items[at - 1].start > moved.start; at--)
            items[at] = items[at - 1];
        items[at] = moved;
    }
}

static void distribute(struct range *to, const struct range *from, size_t count, unsigned shift,
                       unsigned bits)
{
    uint32_t places[(1 << LARGE_DIGIT_BITS) + 1], mask = (1U << bits) - 1;
    memset(places, 0, (mask + 2) * sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift & mask) + 1]++;
    for (size_t digit = 1; digit <= mask; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[from[i].start >> shift & mask]++] = from[i];
}

/* On a large symbol table qsort takes longer than all the rest of naming, and it is not stable. */
static void sort_by_radix(struct range *items, size_t count, uint64_t varying_bits)
{
    struct range *spare = reallocate(NULL, count, sizeof *items), *from = items, *to = spare;
    unsigned bits = count >> LARGE_DIGIT_BITS ? LARGE_DIGIT_BITS : SMALL_DIGIT_BITS;
    for (unsigned shift = __builtin_ctzll(varying_bits); shift < 64 && varying_bits >> shift; shift += bits) {
        distribute(to, from, count, shift, bits);
        struct range *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
    free(spare);
}

static void sort_by_start(struct range *items, size_t count)
{
    uint64_t varying_bits = 0;
    size_t descents = 0;
    for (size_t i = 1; i < count; i++) {
        varying_bits |= items[i].start ^ items[0].start;
        descents += items[i].start < items[i - 1].start;
    }
    if (descents > 0 && count <= FEW_RANGES)
        sort_by_insertion(items, count);
    else if (descents > 0)
        sort_by_radix(items, count, varying_bits);
}

static const struct range *first_to_reach(const struct range *range, uint64_t address)
{
    while (range && range->end <= address)
        range = range->gap_to_overlap ? range - range->gap_to_overlap : NULL;
    return range;
}

void ranges_sort(struct ranges *ranges)
{
    sort_by_start(ranges->items, ranges->count);
    for (size_t i = 0; i < ranges->count; i++) {
        struct range *range = &ranges->items[i];
        const struct range *overlap = i > 0 ? first_to_reach(range - 1, range->start) : NULL;
        range->gap_to_overlap = overlap ? (uint32_t)(range - overlap) : 0;
    }
}

void ranges_clear(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}

const struct range *ranges_last_before(const struct ranges *ranges, uint64_t address)
{
    const struct range *last = ranges->items;
    if (ranges->count == 0 || last->start > address)
        return NULL;
    /* A binary search with no branch to mispredict, which prefetches both of the next candidates. */
    for (size_t count = ranges->count; count > 1; count -= count / 2) {
        __builtin_prefetch(last + count / 4);
        __builtin_prefetch(last + count / 2 + count / 4);
        last += last[count / 2].start <= address ? count / 2 : 0;
    }
    return last;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    return first_to_reach(ranges_last_before(ranges, address), address);
}

const struct range *ranges_find_next(const struct range *found, uint64_t address)
{
    return found->gap_to_overlap ? first_to_reach(found - found->gap_to_overlap, address) : NULL;
}
