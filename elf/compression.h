/* Inflates sections that are compressed with zlib or zstd, as SHF_COMPRESSED or as .zdebug, and
 * MiniDebugInfo. libelf would inflate a section to any size, more slowly, and with zstd only in some builds.
 */
#pragma once

#include "base/error.h"
#include "elf/elf_file.h"

struct compressed_section {
    uint32_t method; /* ELFCOMPRESS_, or 0 where the header is damaged */
    uint64_t size;   /* that the header claims */
    struct bytes stream;
};

/* False for NULL. */
bool section_is_compressed(const struct elf_section *section);
struct compressed_section compressed_section_read(const struct elf_section *section);
/* Fails if the compressed ones of these sections claim more than a file may inflate to. Any may be NULL. */
bool inflation_is_allowed(const struct elf_file *file, const struct elf_section *const *sections,
                          size_t count, struct error *err);
/* Fills `size` bytes of `buffer`. False for a damaged stream, which touches no more than it really holds. */
bool compressed_section_inflate(const struct compressed_section *section, void *buffer);

/* All of the above in one: the contents of `section`, which may be NULL; empty if they cannot be had. */
struct bytes section_contents(const struct elf_file *file, const struct elf_section *section);

/* A file in memory with what .gnu_debugdata holds; or -1. */
int inflate_xz(struct bytes compressed, struct error *err);
