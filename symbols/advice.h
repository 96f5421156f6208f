/* Why a module lacks names, and what to do about it. */
#pragma once

#include "symbols/debug_files.h"

/* NULL for OBSTACLE_NONE. */
const char *obstacle_advice(enum file_obstacle obstacle);
/* For a file without usable DWARF, after the search for its debug file. NULL where there is nothing to say.
 * The caller frees it. */
char *missing_names_advice(const struct elf_file *file, enum file_obstacle obstacle, bool has_all_symbols,
                           const struct debug_finder *finder);
