/* An untrusted ELF file. It is read and never mapped, so one that shrinks under us cannot raise SIGBUS. */
#pragma once

#include "base/bytes.h"
#include "base/scope.h"

#include <gelf.h>

struct elf_file {
    int fd; /* borrowed */
    uint64_t size;
    Elf64_Ehdr header;
    Elf64_Phdr *segments; /* header.e_phnum of them */
    Elf *sections;        /* see elf_file_libelf() */
    void **inflated;      /* what elf_file_section_bytes() has lent */
    size_t inflated_count;
};

/* Reads only the ELF and program headers. NULL unless they are those of a 64-bit little-endian file.
 * `fd` must outlive the result. */
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);
DEFINE_GUARD(close_elf_file, struct elf_file, elf_file_close)

/* The first segment of that type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* The loaded segment whose bytes in the file hold the virtual `address`, or NULL. */
const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);
/* Copies from a virtual address, up to the end of its segment, and returns the number of bytes. */
size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* libelf's view, opened on first use; NULL if libelf refuses the file. */
Elf *elf_file_libelf(struct elf_file *file);
/* The section of that name, if it has contents; else NULL. Fills `header`. */
Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header);
/* That section's contents, inflated, until elf_file_close(). Empty if it has none, is damaged, or is past
 * inflation_limit(). Fills `address`. */
struct bytes elf_file_section_bytes(struct elf_file *file, const char *name, uint64_t *address);
