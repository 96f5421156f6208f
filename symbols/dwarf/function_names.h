/* A function's names from its entry, by the rules of its unit's language. */
#pragma once

#include "symbols/dwarf/die_tree.h"
#include "symbols/symbol_table.h"
#include "symbols/symbols.h"

struct debug_function {
    struct symbol_function function;
    bool is_better_than_symbol;
};

struct function_namer {
    struct symbol_table *symbols;
    struct intern_table *texts;
    struct pointer_map *child_lists; /* see die_ancestors() */
};

/* Leaves the file and line empty. `language` is a DW_LANG_ value. */
struct debug_function name_function(const struct function_namer *namer, Dwarf_Die *die, int language);
