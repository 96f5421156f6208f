/* Moving about in a unit's tree of entries (DIEs). */
#pragma once

#include "symbols/pointer_map.h"

#include <elfutils/libdw.h>

/* Visits what lies below one entry in the order of the file, reading each entry once. */
struct die_walk {
    Dwarf_Die die;
    size_t depth; /* 1 for a child of the root; 0 at the end */
    bool failed;  /* it ended at an entry that libdw cannot read */
};

struct die_walk die_walk_begin(Dwarf_Die *root);
void die_walk_next(struct die_walk *walk, bool into_children);

enum { MAX_ANCESTORS = 32 };

/* Fills `ancestors` with the entries around `die`, outermost first and without the unit's, and returns their
 * number. Entries do not point to their parents, so `child_lists` keeps the lists of children that were
 * searched.
 */
size_t die_ancestors(struct pointer_map *child_lists, Dwarf_Die *die, Dwarf_Die ancestors[MAX_ANCESTORS]);
void child_lists_clear(struct pointer_map *child_lists);

/* Replaces `die` by the entry that its own attribute `name` refers to, if there is one. */
bool die_follow(Dwarf_Die *die, unsigned name);
