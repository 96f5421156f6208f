/* Lines overlap freely, so a search tree would not do. A line of size class N is at most 2^N bytes long, and
 * is kept in the bucket for the 2^N bytes in which it starts. Only two buckets of a class can cover an
 * address. */
#include "runtime/perf_map/map_lines.h"

#include "base/memory.h"

#include <stdlib.h>

/* Smaller classes would only add buckets to search. */
enum { SMALLEST_CLASS = 10, LARGEST_CLASS = 63 };

struct bucket_key {
    uint64_t size_class, number;
};

struct line_bucket {
    uint32_t *lines; /* in order of position */
    size_t count;
};

void map_lines_add(struct map_lines *lines, struct map_line line)
{
    unsigned size_class = SMALLEST_CLASS;
    while (size_class < LARGEST_CLASS && (line.end - line.start) >> size_class)
        size_class++;
    lines->size_classes |= UINT64_C(1) << size_class;
    struct bucket_key key = {size_class, line.start >> size_class};
    bool added;
    uint32_t id = intern(&lines->bucket_ids, &key, sizeof key, &added);
    if (added)
        *APPEND(lines->buckets, lines->bucket_count) = (struct line_bucket){0};
    *APPEND(lines->buckets[id].lines, lines->buckets[id].count) = (uint32_t)lines->count;
    *APPEND(lines->items, lines->count) = line;
}

static const struct map_line *last_in_bucket(const struct map_lines *lines, struct bucket_key key,
                                             uint64_t address, uint64_t after, uint64_t until)
{
    uint32_t id = intern_find(&lines->bucket_ids, &key, sizeof key);
    if (id == NO_ID)
        return NULL;
    const struct line_bucket *bucket = &lines->buckets[id];
    size_t count = COUNT_LEADING(i, bucket->count, lines->items[bucket->lines[i]].position <= until);
    while (count > 0) {
        const struct map_line *line = &lines->items[bucket->lines[--count]];
        if (line->position <= after)
            break;
        if (line->start <= address && address < line->end)
            return line;
    }
    return NULL;
}

const struct map_line *map_lines_last(const struct map_lines *lines, uint64_t address, uint64_t after,
                                      uint64_t until)
{
    const struct map_line *last = NULL;
    for (uint64_t left = lines->size_classes; left; left &= left - 1) {
        unsigned size_class = (unsigned)__builtin_ctzll(left);
        for (uint64_t back = 0; back < 2; back++) {
            struct bucket_key key = {size_class, (address >> size_class) - back};
            last = last_in_bucket(lines, key, address, last ? last->position : after, until) ?: last;
        }
    }
    return last;
}

static int compare_position(const void *position, const void *line)
{
    return COMPARE(*(const uint64_t *)position, ((const struct map_line *)line)->position);
}

bool map_lines_has_position(const struct map_lines *lines, uint64_t position)
{
    return lines->items &&
           bsearch(&position, lines->items, lines->count, sizeof *lines->items, compare_position);
}

void map_lines_clear(struct map_lines *lines)
{
    for (size_t i = 0; i < lines->bucket_count; i++)
        free(lines->buckets[i].lines);
    free(lines->buckets);
    free(lines->items);
    intern_clear(&lines->bucket_ids);
}
