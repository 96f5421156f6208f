/* What an ELF file's headers say, whether it is read (elf_file.h) or mapped (elf/elf_image.h). */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* libelf allocates for every segment and section, and a sparse file can have billions at no cost. */
enum { MAX_SEGMENTS = 1024, MAX_SECTIONS = 1 << 18 };

static inline bool elf_header_is_usable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_phnum <= MAX_SEGMENTS &&
           (header->e_phnum == 0 || header->e_phentsize == sizeof(Elf64_Phdr));
}

/* Where the file has the number of its sections, as 8 bytes, if that is too large for e_shnum; else 0. */
static inline uint64_t elf_long_section_count_offset(const Elf64_Ehdr *header)
{
    return header->e_shnum == 0 && header->e_shoff ? header->e_shoff + offsetof(Elf64_Shdr, sh_size) : 0;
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
