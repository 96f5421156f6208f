/* Names from an ELF module: puts its symbols, debug information and unwind entries together. */
#pragma once

#include "base/intern.h"
#include "symbols/symbols.h"

/* NULL unless `file` has an ELF file. Messages call that `found_at`. Text goes into `texts`. */
struct binary *binary_create(const struct module_file *file, const char *found_at,
                             const struct symbol_search *search, struct intern_table *texts);
void binary_destroy(struct binary *binary);

/* Fills the empty `places`, or leaves it empty. The last may lack its names, and the bounds may stay unknown.
 */
void binary_lookup(struct binary *binary, enum symbol_query query, uint64_t address,
                   struct place_list *places);
/* That of the file as it is now, in hex, which the caller frees. */
char *binary_build_id(struct binary *binary);
/* The checksum of a source file that a lookup has given, or NULL. */
const unsigned char *binary_source_md5(struct binary *binary, const char *path);

/* Where the function with this symbol begins, or 0. */
uint64_t binary_function_address(struct binary *binary, const char *name);

/* As their namesakes in symbols.h. */
size_t binary_read_code(struct binary *binary, uint64_t address, void *buffer, size_t size);
const char *binary_advice(struct binary *binary);
