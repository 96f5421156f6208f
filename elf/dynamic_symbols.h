/* What a file tells the dynamic linker. It needs no section headers. */
#pragma once

#include "elf/elf_file.h"

struct symbol_arrays {
    struct bytes symbols;  /* of Elf64_Sym */
    struct bytes names;    /* the string table */
    struct bytes versions; /* of Elf64_Versym, or empty */
};

struct symbol_arrays dynamic_symbols(const struct elf_file *file);
/* Of Elf64_Rela: those that are not for the PLT. */
struct bytes dynamic_relocations(const struct elf_file *file);
