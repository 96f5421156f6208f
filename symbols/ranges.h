/* Finds the ranges that cover an address. Ranges may nest and overlap. A zeroed index is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start, end;
    uint32_t value;
    uint32_t gap_to_overlap; /* how far back the nearest range that reaches into this one lies, or 0 */
};

struct ranges {
    struct range *items;
    size_t count;
};

/* An empty range is left out. */
void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint32_t value);
/* Call it between adding and finding. Ranges with equal starts keep their order. */
void ranges_sort(struct ranges *ranges);
void ranges_clear(struct ranges *ranges);

/* The last range that starts at or before `address`, whether it covers it or not; or NULL. */
const struct range *ranges_last_before(const struct ranges *ranges, uint64_t address);
/* The last range that covers `address`, which is the innermost where they nest; or NULL. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
/* The one before `found` that covers `address` too, or NULL. */
const struct range *ranges_find_next(const struct range *found, uint64_t address);
