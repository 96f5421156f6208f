/* The stubs of the procedure linkage table, which have no symbols. A zeroed `struct plt` is ready for use. */
#pragma once

#include "symbols/ranges.h"
#include "symbols/symbol_table.h"

struct plt {
    enum { PLT_NOTHING, PLT_SECTIONS, PLT_SLOTS } indexed;
    struct ranges sections;
    struct ranges slots; /* the values index `targets` */
    const char **targets;
    size_t target_count;
};

/* The bounds of the stub at `address`, with the name of the symbol that it leads to. */
struct symbol plt_find(struct plt *plt, const struct elf_file *file, struct symbol_table *symbols,
                       uint64_t address);
void plt_clear(struct plt *plt);
