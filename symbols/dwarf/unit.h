/* One compilation unit's functions, inlined calls and lines, each indexed on first use. */
#pragma once

#include "symbols/dwarf/code_ranges.h"
#include "symbols/dwarf/die_tree.h"
#include "symbols/dwarf/line_table.h"

/* The code of one function, or of a call that was inlined in it. */
struct scope {
    Dwarf_Die die;
    uint32_t caller;                       /* the scope around an inlined call */
    uint32_t depth;                        /* of its entry below the function's */
    const struct debug_function *function; /* cached by debug_info.c */
};

/* A function's own scope comes first, and each inlined call after its caller. */
struct scope_tree {
    struct scope *scopes;
    size_t count;
    struct ranges ranges; /* of the inlined calls */
};

struct unit {
    /* For split DWARF, these are of the .dwo file. */
    struct dwarf_file *dwarf_file;
    Dwarf_Die root;
    const struct split_tables *split; /* or NULL */

    int language;
    struct line_header header;
    struct line_table lines;
    bool has_lines, has_searched_split_file;

    struct ranges functions; /* the values index `trees` */
    struct unit_function *trees;
    size_t tree_count;
    enum { SEARCHED_NOTHING, SEARCHED_USUAL_PLACES, SEARCHED_EVERYWHERE } searched;
};

/* `build_folder` serves where the unit names none. */
void unit_init(struct unit *unit, struct dwarf_file *dwarf_file, Dwarf_Die root, const char *build_folder);
/* Takes a struct unit, as pointer_map_clear() hands it over. */
void unit_clear(void *record);

bool unit_find_line(struct unit *unit, uint64_t address, struct line_row *row);
/* The function at `address`, until the next call; or NULL. `*piece` is its range that holds the address. */
struct scope_tree *unit_find_function(struct unit *unit, uint64_t address, struct range *piece);
/* The number of the innermost scope at `address`. */
uint32_t scope_tree_find(const struct scope_tree *tree, uint64_t address);
/* Where the source has the call that was inlined. */
struct line_row scope_call_site(struct scope *scope);

/* Whether the call has the same line and column as the function's declaration. */
bool scope_is_called_at_its_declaration(struct scope *scope);
