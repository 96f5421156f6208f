/* An ELF file's function and variable symbols, by address. Indexes are built on first use. */
#pragma once

#include "elf/elf_file.h"
#include "symbols/compilers/compilers.h"

struct symbol {
    const char *name; /* as in the file; NULL where there is no such symbol */
    uint64_t start, end;
};

struct symbol_table *symbol_table_create(void);
void symbol_table_destroy(struct symbol_table *table);

/* Each of these is called before any lookup. The file must outlive the table. */
/* Adds .symtab, and tells whether there is one with functions. */
bool symbol_table_add_all(struct symbol_table *table, const struct elf_file *file);
/* Adds the dynamic symbols, also from a file without section headers. */
void symbol_table_add_exported(struct symbol_table *table, const struct elf_file *file);

/* Builds now the indexes that naming functions will need. */
void symbol_table_prepare(struct symbol_table *table);

/* Each of these gives, of several aliases, the public one; among equals `preferred`, which may be NULL. */
struct symbol symbol_table_function(struct symbol_table *table, uint64_t address, const char *preferred);
struct symbol symbol_table_variable(struct symbol_table *table, uint64_t address);
/* The last function symbol at or before `address`, if it has no size, as often in assembly code. It is given
 * the room up to the next symbol, or to the end of its section. */
struct symbol symbol_table_label(struct symbol_table *table, uint64_t address);
/* "read" for "__libc_read", where the two are one function; otherwise `name` itself. */
const char *symbol_table_public_name(struct symbol_table *table, const char *name);
/* What all the symbols say of the compilers that built the module. */
const struct compiler_evidence *symbol_table_evidence(struct symbol_table *table);
/* Of the function with this name, in its current version; or 0. Reads every symbol. */
uint64_t symbol_table_function_address(struct symbol_table *table, const char *name);
