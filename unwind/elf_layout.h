/* What an ELF file's headers say, whether it is read (elf_file.h) or mapped (symbols/elf_image.h). */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <string.h>

static inline bool elf_is_64_bit_little_endian(const unsigned char ident[EI_NIDENT])
{
    return memcmp(ident, ELFMAG, SELFMAG) == 0 && ident[EI_CLASS] == ELFCLASS64 &&
           ident[EI_DATA] == ELFDATA2LSB;
}

/* The loaded segment whose bytes in the file hold the virtual `address`, or NULL. */
static inline const Elf64_Phdr *elf_segment_at(const Elf64_Phdr *segments, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address >= segments[i].p_vaddr &&
            address - segments[i].p_vaddr < segments[i].p_filesz)
            return &segments[i];
    return NULL;
}
