/* Which unit has the code at an address. A zeroed index is empty. */
#pragma once

#include "symbols/dwarf/dwarf_file.h"
#include "symbols/ranges.h"

struct unit_index {
    struct ranges ranges; /* the values index `offsets` */
    Dwarf_Off *offsets;
    size_t offset_count;
    bool scanned_units;
};

/* Takes in .debug_aranges. libdw's reader would open every unit on the way. */
void unit_index_read_aranges(struct unit_index *index, struct bytes aranges);
/* Takes in the ranges that the units themselves give. False if their section's compressed data is damaged. */
bool unit_index_scan(struct unit_index *index, struct dwarf_file *dwarf_file);
void unit_index_clear(struct unit_index *index);

/* Fills `root` with the unit's entry. */
bool unit_index_find(struct unit_index *index, struct dwarf_file *dwarf_file, uint64_t address,
                     Dwarf_Die *root);
