/* A module's code that the program has copied to other memory at the same address, as servers do to get huge
 * pages. The ELF header in memory tells where the module lies, and a mapping that is left tells its file. An
 * address counts as the module's only if memory has the file's bytes there. */
#pragma once

#include "unwind/modules/module_table.h"

struct moved_code {
    struct map_entry origin; /* a mapping of the module's file; owns its path */
    uint64_t bias;
    bool is_in_file; /* the copy is, so its pages can be read even if they are not resident */
    struct intern_table equal_blocks; /* by their addresses */
};

/* Like module_table_find(), for the module whose code belongs where `copy` is. MODULE_GENERATED_CODE if there
 * is none. */
enum module_lookup moved_code_find(struct module_table *table, struct target_process *process,
                                   const struct map_entry *copy, const struct map_neighbours *neighbours,
                                   bool maps_are_fresh, struct module **module, struct moved_code **moved);
void moved_code_destroy(struct moved_code *moved);

/* Whether the code at that runtime address is the module's. */
bool moved_code_holds(struct moved_code *moved, const struct module *module,
                      const struct target_process *process, uint64_t address);
/* Whether that has been found before. Reads nothing. */
bool moved_code_is_known(const struct moved_code *moved, const struct module *module, uint64_t address);
