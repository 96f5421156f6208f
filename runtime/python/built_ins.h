/* The Python names of the interpreter's built-in functions and methods. They come from its tables of methods,
 * which a stripped file has too. */
#pragma once

#include "elf/elf_file.h"
#include "runtime/python/layout.h"

/* Keeps `file`, which is mapped, and `layout`. */
struct built_ins *built_ins_create(const struct elf_file *file, const struct python_layout *layout);
/* Accepts NULL. */
void built_ins_destroy(struct built_ins *built_ins);
/* False if the function that begins at that address is none. */
bool built_ins_name(const struct built_ins *built_ins, uint64_t function, char *name, size_t size);
