/* An untrusted 64-bit little-endian ELF file, mapped whole: of a gigabyte of debug information, only the
 * pages that are looked at are read. What it lends lasts until it is closed. */
#pragma once

#include "base/error.h"
#include "base/slices.h"

#include <libelf.h>

struct elf_image {
    Elf *elf;
    int fd;     /* or -1 */
    char *path; /* for messages */
    struct bytes contents;
    struct bytes build_id; /* empty where it has none */
    Elf64_Phdr *segments;
    size_t segment_count;
    struct elf_section *sections; /* by their numbers */
    size_t section_count;
    bool is_debug_only; /* its segments describe contents that it does not have */
};

struct elf_section {
    const char *name;
    Elf64_Shdr header;
    struct bytes stored; /* as in the file: perhaps compressed, and empty for SHT_NOBITS */
};

/* NULL unless `fd` is such a file. Takes over the descriptor either way. */
struct elf_image *elf_image_open(int fd, const char *path);
/* The same for a mapping (mapping.h). */
struct elf_image *elf_image_adopt(struct bytes image, const char *path);
void elf_image_close(struct elf_image *file);

/* Each of these gives NULL unless the section is there, with contents. */
const struct elf_section *elf_image_section(const struct elf_image *file, const char *name);
const struct elf_section *elf_image_section_of_type(const struct elf_image *file, uint32_t type);
/* What is stored in the section that `section` links to. */
struct bytes elf_image_linked_bytes(const struct elf_image *file, const struct elf_section *section);

/* What is loaded at `address`, up to the end of its segment. */
struct bytes elf_image_bytes_at(const struct elf_image *file, uint64_t address);

enum { MAX_BUILD_ID_BYTES = 64 };

/* A build-id as text, which the caller frees. */
char *build_id_to_hex(struct bytes build_id);
/* Returns the number of bytes, or 0 if `hex` is no build-id. */
size_t build_id_from_hex(const char *hex, unsigned char build_id[MAX_BUILD_ID_BYTES]);
