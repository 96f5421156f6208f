/* The line of an address. The line program is run once, and its state is kept at a checkpoint every few rows;
 * a lookup runs on from there. libdw would keep and sort every row, and mix the rows of code that the linker
 * dropped with those of the code that took its addresses. A zeroed table is empty. */
#pragma once

#include "symbols/dwarf/line_header.h"
#include "symbols/ranges.h"

struct line_row {
    uint32_t file, line;
};

struct line_table {
    struct ranges spans; /* each begins at a row; the values index `checkpoints` */
    struct line_checkpoint *checkpoints;
    size_t checkpoint_count;
};

void line_table_build(struct line_table *table, const struct line_header *header);
void line_table_clear(struct line_table *table);
bool line_table_find(const struct line_table *table, const struct line_header *header, uint64_t address,
                     struct line_row *row);
