/* Functions, inlined calls, files and lines from one file's DWARF. Only the units that are hit are read. */
#pragma once

#include "base/intern.h"
#include "symbols/debug_files.h"
#include "symbols/symbol_table.h"
#include "symbols/symbols.h"

/* NULL if libdw cannot read the file. All that is passed must outlive the result. Text goes into `texts`.
 * What cannot be read, now or in a lookup, is noted in `read_error` (read_error.h). */
struct debug_info *debug_info_create(const struct elf_file *file, struct debug_finder *finder,
                                     struct symbol_table *symbols, struct intern_table *texts,
                                     struct error *read_error);
void debug_info_destroy(struct debug_info *info);

/* Adds what is known of `address`, which may be nothing. A function may lack its names. Returns false where a
 * symbol, if there is one, names the real function better. */
bool debug_info_lookup(struct debug_info *info, uint64_t address, struct place_list *places);
/* The 16 bytes of the checksum of a file that a lookup has given, or NULL. */
const unsigned char *debug_info_source_md5(struct debug_info *info, const char *path);
