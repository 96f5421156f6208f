#include "elf/compressed_section.h"

#include "base/text.h"

#include <elf.h>
#include <libdeflate.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

bool section_is_compressed(const char *name, uint64_t flags)
{
    return flags & SHF_COMPRESSED || text_starts_with(name, ".zdebug");
}

struct compressed_section compressed_section_read(struct bytes stored, uint64_t flags)
{
    struct compressed_section section = {0};
    if (flags & SHF_COMPRESSED && stored.size >= sizeof(Elf64_Chdr)) {
        Elf64_Chdr header;
        memcpy(&header, bytes_take(&stored, sizeof header).at, sizeof header);
        section = (struct compressed_section){header.ch_type, header.ch_size, stored};
    } else if (!(flags & SHF_COMPRESSED) && stored.size >= 4 && memcmp(stored.at, "ZLIB", 4) == 0) {
        bytes_take(&stored, 4);
        uint64_t size = __builtin_bswap64(bytes_unsigned(&stored, sizeof size));
        section = (struct compressed_section){ELFCOMPRESS_ZLIB, size, stored};
    }
    return section;
}

bool compressed_section_inflate(const struct compressed_section *section, void *buffer)
{
    struct bytes stream = section->stream;
    if (section->method == ELFCOMPRESS_ZSTD)
        return ZSTD_decompress(buffer, section->size, stream.at, stream.size) == section->size;
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool done = state && section->method == ELFCOMPRESS_ZLIB &&
                libdeflate_zlib_decompress(state, stream.at, stream.size, buffer, section->size, NULL) ==
                    LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return done;
}
