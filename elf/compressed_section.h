/* A section that is compressed with zlib or zstd, as SHF_COMPRESSED or as .zdebug. libelf would inflate one
 * to any size, more slowly, and with zstd only in some builds. */
#pragma once

#include "base/bytes.h"

struct compressed_section {
    uint32_t method; /* ELFCOMPRESS_, or 0 where the header is damaged */
    uint64_t size;   /* that the header claims: hold it to inflation_limit() */
    struct bytes stream;
};

/* `flags` is the section's sh_flags. */
bool section_is_compressed(const char *name, uint64_t flags);
struct compressed_section compressed_section_read(struct bytes stored, uint64_t flags);
/* Fills `size` bytes of `buffer`. False for a damaged stream, which touches no more than it really holds. */
bool compressed_section_inflate(const struct compressed_section *section, void *buffer);
