#include "unwind/symbols/ranges.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS, FEW_RANGES = 32 };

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

static void distribute(struct range *to, const struct range *from, size_t count, unsigned shift)
{
    size_t places[DIGIT_VALUES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift) % DIGIT_VALUES + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].start >> shift) % DIGIT_VALUES]++] = from[i];
}

/* On a large symbol table qsort takes longer than all the rest of naming, and it is not stable. */
static void sort_by_radix(struct range *items, size_t count, uint64_t varying_bits)
{
    struct range *spare = reallocate(NULL, count, sizeof *items), *from = items, *to = spare;
    for (unsigned shift = __builtin_ctzll(varying_bits); shift < 64 && varying_bits >> shift;
         shift += DIGIT_BITS) {
        distribute(to, from, count, shift);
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
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &ranges->items[low - 1] : NULL;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    return first_to_reach(ranges_last_before(ranges, address), address);
}

const struct range *ranges_find_next(const struct range *found, uint64_t address)
{
    return found->gap_to_overlap ? first_to_reach(found - found->gap_to_overlap, address) : NULL;
}
