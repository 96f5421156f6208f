/* Decodes the records of .eh_frame and .debug_frame. */
#pragma once

#include "unwind/fde_index.h"

struct frame_section {
    const struct elf_file *file;
    uint64_t address;
    struct bytes contents; /* or empty, and records are read from `file` one by one */
    bool is_debug_frame;
    unsigned char *fde_buffer, *cie_buffer;
    /* The CIE that was decoded last. */
    bool has_cie, has_augmentation;
    uint64_t cie_offset;
    uint8_t pointer_encoding;
    struct fde common;
};

/* False for a CIE and for a damaged record. Sets `next` to the following record's offset, or 0 at the end. */
bool fde_record_read(struct frame_section *section, uint64_t offset, struct fde *fde, uint64_t *next);
void frame_section_clear(struct frame_section *section);

/* Reads a pointer in a DW_EH_PE_ encoding. `address` is where `bytes` stands. */
uint64_t encoded_pointer_read(struct bytes *bytes, uint8_t encoding, uint64_t address);
