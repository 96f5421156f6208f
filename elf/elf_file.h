/* An untrusted 64-bit little-endian ELF file. What it lends lasts until it is closed.
 *
 * Opening copies only the headers, and is safe in any process. All else needs the file mapped, through
 * libelf: of a gigabyte of debug information, only the pages that are looked at are read. A mapped file that
 * shrinks raises SIGBUS, so only a worker process may map one. */
#pragma once

#include "base/bytes.h"
#include "base/scope.h"

#include <libelf.h>

struct elf_section {
    const char *name;
    Elf64_Shdr header;
    struct bytes stored; /* as in the file: perhaps compressed, and empty for SHT_NOBITS */
    void *inflated;      /* see section_contents() */
};

struct elf_file {
    int fd; /* closed with the file, unless it is taken out */
    Elf64_Ehdr header;
    Elf64_Phdr *segments; /* header.e_phnum of them */
    char *path;           /* for messages; NULL unless from elf_file_load() */

    /* Empty until it is mapped. */
    Elf *elf;
    struct bytes contents;
    struct bytes build_id;        /* empty where it has none */
    struct elf_section *sections; /* by their numbers */
    size_t section_count;
    bool is_debug_only; /* its segments describe contents that it does not have */
};

/* NULL unless `fd`, which may be -1, is such a file. Takes over the descriptor either way. */
struct elf_file *elf_file_open(int fd);
/* False if libelf refuses the file. It then seems to have no contents and no sections. */
bool elf_file_map(struct elf_file *file);
/* Opens and maps a file whose tables are to be read through, which rules out a huge sparse one. */
struct elf_file *elf_file_load(int fd, const char *path);
void elf_file_close(struct elf_file *file);
DEFINE_GUARD(close_elf_file, struct elf_file, elf_file_close)

/* The first segment of that type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* The loaded segment whose bytes in the file hold the virtual `address`, or NULL. */
const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);
/* Copies from a virtual address, up to the end of its segment, and returns the number of bytes. It needs no
 * mapping, and keeps no pages in memory. */
size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);
/* The same bytes in the mapping. */
struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address);

/* Each of these gives NULL unless the section is there, with contents. */
const struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
const struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type);
/* What is stored in the section that `section` links to. */
struct bytes elf_file_linked_bytes(const struct elf_file *file, const struct elf_section *section);

enum { MAX_BUILD_ID_BYTES = 64 };

/* A build-id as text, which the caller frees. */
char *build_id_to_hex(struct bytes build_id);
/* Returns the number of bytes, or 0 if `hex` is no build-id. */
size_t build_id_from_hex(const char *hex, unsigned char build_id[MAX_BUILD_ID_BYTES]);
