/* The addresses of the code that an entry describes. */
#pragma once

#include "symbols/dwarf/dwarf_file.h"
#include "symbols/ranges.h"

/* What the addresses in a split unit refer to. libdw follows them into the skeleton's file only if it has
 * opened the split file itself. */
struct split_tables {
    struct bytes addresses; /* the skeleton's part of .debug_addr */
    struct bytes lists;     /* its own .debug_rnglists.dwo; before DWARF 5, its part of .debug_ranges */
    Dwarf_Addr base;        /* the skeleton's DW_AT_low_pc */
    Dwarf_Half version;
    uint8_t offset_size;
};

/* Adds the code of `die`, which is in `dwarf_file`, less what the linker dropped, and tells whether there is
 * any. `split` is NULL for an ordinary unit. */
bool add_code_ranges(struct ranges *ranges, struct dwarf_file *dwarf_file, Dwarf_Die *die,
                     const struct split_tables *split, uint32_t value);
