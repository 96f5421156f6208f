/* Split DWARF: the binary keeps a skeleton and the lines of each unit, and the entries are in a .dwo file, or
 * with those of all other units in a .dwp package. */
#pragma once

#include "symbols/debug_files.h"
#include "symbols/dwarf/unit.h"

struct split_files *split_files_create(struct debug_finder *finder, const struct dwarf_file *skeletons);
void split_files_destroy(struct split_files *files);

/* If `unit` is a skeleton and its split unit can be found, points `unit` at that one's entries. */
void split_files_complete(struct split_files *files, struct unit *unit);
