/* The header of one unit's line table, DWARF 2 to 5. libdw cannot read its files without decoding and sorting
 * every row, and drops their checksums. */
#pragma once

#include "base/intern.h"
#include "symbols/dwarf/dwarf_file.h"

struct line_file {
    const char *name; /* NULL for a gap */
    uint64_t folder;
    const unsigned char *md5; /* 16 bytes, or NULL */
    const char *path;         /* once it was asked for */
};

struct line_header {
    struct bytes program; /* at NULL where the header is damaged */
    struct bytes operand_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    struct line_file *folders, *files; /* by their numbers in the unit */
    size_t folder_count, file_count;
    const char *build_folder; /* or NULL */
};

/* `build_folder`, the unit's DW_AT_comp_dir, may be NULL. */
struct line_header line_header_read(const struct dwarf_file *dwarf_file, uint64_t offset,
                                    const char *build_folder);
void line_header_clear(struct line_header *header);
/* The path of file `number`, kept in `texts`: absolute if the unit says enough, without "." and "..". NULL if
 * there is no such file. */
const char *line_header_path(struct line_header *header, uint64_t number, struct intern_table *texts);
