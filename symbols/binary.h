/* Names from an ELF module: puts its symbols, debug information and unwind entries together. */
#pragma once

#include "base/intern.h"
#include "symbols/places.h"

/* NULL unless `file` has an ELF file. Text goes into `texts`. */
struct binary *binary_create(const struct module_file *file, const struct symbol_search *search,
                             struct intern_table *texts);
void binary_destroy(struct binary *binary);

/* Whether someone has written into the file since, as cp does. It is then no longer what the target runs. */
bool binary_was_overwritten(struct binary *binary);

/* Fills the empty `places` with at least one. The last may lack its names, and the bounds may stay unknown.
 */
void binary_lookup(struct binary *binary, uint64_t address, struct places *places);

/* As their namesakes in symbols.h. */
const char *binary_function_name(struct binary *binary, uint64_t address);
const char *binary_variable_name(struct binary *binary, uint64_t address, uint64_t *offset);
size_t binary_read_code(struct binary *binary, uint64_t address, void *buffer, size_t size);
const char *binary_build_id(struct binary *binary);
const char *binary_advice(struct binary *binary);
struct source_stamp binary_source_stamp(struct binary *binary, const char *path);
