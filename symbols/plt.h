/* The stubs of the procedure linkage table, which have no symbols. A zeroed `struct plt` is ready for use. */
#pragma once

#include "symbols/ranges.h"
#include "symbols/symbol_table.h"

struct plt {
    bool has_sections, has_slots;
    struct ranges sections;
    struct ranges slots; /* the values index `targets` */
    const char **targets;
    size_t target_count;
};

/* The bounds of the stub at `address`, with the name of the symbol that it leads to. */
struct symbol plt_find(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols,
                       uint64_t address);
/* The symbol that the dynamic linker puts in the slot at `address`, or NULL. */
const char *plt_slot_target(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols,
                            uint64_t address);
void plt_clear(struct plt *plt);
