/* Finds the frame description entry (FDE) for an address in .eh_frame or .debug_frame, and so the bounds of
 * its function, which libdw does not tell. Addresses are the file's own. A damaged table gives fewer entries,
 * and nothing worse. */
#pragma once

#include "elf/elf_file.h"

/* The bytes are borrowed from the index. */
struct fde {
    uint64_t start, end;
    bool signal_frame;
    /* Its common information entry (CIE), from the version on. */
    struct bytes cie_header, initial_instructions;
    /* The FDE itself, from its initial location on. That may be relative to `body_address`. */
    struct bytes body;
    uint64_t body_address;
};

/* Reads nothing yet. `file` must outlive the index. */
struct fde_index *fde_index_create(const struct elf_file *file);
void fde_index_destroy(struct fde_index *index);

/* The entry that covers `address`, by binary search. A table without .eh_frame_hdr is sorted at first use. */
bool fde_index_find(struct fde_index *index, uint64_t address, struct fde *fde);
/* For an address that no entry covers: narrows [*start, *end) to the gap between its neighbours. */
void fde_index_gap(struct fde_index *index, uint64_t address, uint64_t *start, uint64_t *end);
