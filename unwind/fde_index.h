/* The functions of an ELF file as its unwind tables, .eh_frame and .debug_frame, describe them.
 * Addresses are the file's own. A damaged table gives fewer entries, and nothing worse. */
#pragma once

#include "elf/elf_file.h"

/* A frame description entry, with what it takes from its common entry (CIE). */
struct fde {
    uint64_t start, end;
    uint64_t code_alignment, return_column;
    int64_t data_alignment;
    bool signal_frame;
    struct bytes initial_instructions, instructions; /* borrowed until the next lookup */
};

/* Reads nothing yet. `file` must outlive the index. */
struct fde_index *fde_index_create(struct elf_file *file);
void fde_index_destroy(struct fde_index *index);

/* The entry that covers `address`. Costs a binary search and one or two small reads. */
bool fde_index_find(struct fde_index *index, uint64_t address, struct fde *fde);
/* For an address that no entry covers: narrows [*start, *end) to the gap between its neighbours. */
void fde_index_gap(struct fde_index *index, uint64_t address, uint64_t *start, uint64_t *end);
