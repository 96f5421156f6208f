/* Has libdw run an FDE's call frame instructions up to one address. */
#pragma once

#include "unwind/fde_index.h"

#include <elfutils/libdw.h>

struct cfi_row {
    /* The rules at that address, or NULL where libdw refuses the FDE. A register that neither the FDE nor
     * its CIE mentions keeps its value. */
    Dwarf_Frame *frame;
    Dwarf_CFI *table;
    Elf *elf;
    void *memory;
};

struct cfi_row cfi_row_read(const struct fde *fde, uint64_t address);
void cfi_row_clear(struct cfi_row *row);
