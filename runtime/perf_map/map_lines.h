/* Every line that a perf map has had, found by address. */
#pragma once

#include "base/intern.h"

struct map_line {
    uint64_t start, end;
    uint64_t position; /* of the line's end, among all the bytes that the file has held */
    const char *name;
};

/* Starts zeroed. */
struct map_lines {
    struct map_line *items; /* in order of position */
    size_t count;
    struct intern_table bucket_ids;
    struct line_bucket *buckets;
    size_t bucket_count;
    uint64_t size_classes; /* a bit for each that is in use */
};

/* Its position must be the highest so far. */
void map_lines_add(struct map_lines *lines, struct map_line line);
/* The last line that covers `address` and has a position in (after, until], or NULL. Lasts until one is
 * added. */
const struct map_line *map_lines_last(const struct map_lines *lines, uint64_t address, uint64_t after,
                                      uint64_t until);
bool map_lines_has_position(const struct map_lines *lines, uint64_t position);
void map_lines_clear(struct map_lines *lines);
