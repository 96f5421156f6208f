/* The table of functions, lines and inlined calls that Go's runtime keeps for its own tracebacks, and that
 * stripping leaves. Go 1.18 and later. */
#pragma once

#include "base/intern.h"
#include "elf/elf_file.h"
#include "symbols/places.h"

/* NULL where `file` has none. The file must outlive the table. Text goes into `texts`. What cannot be read is
 * noted in `problem` (problem.h). */
struct go_table *go_table_create(const struct elf_file *file, struct intern_table *texts,
                                 struct error *problem);
void go_table_destroy(struct go_table *table);

/* Fills the empty `places`, or returns false for an address that is not Go's. */
bool go_table_lookup(struct go_table *table, uint64_t address, struct places *places);
