#include "elf/compression.h"

#include "base/compat.h"
#include "base/compression.h"
#include "base/text.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

enum { MIB = 1 << 20, MAX_XZ_DICTIONARY_BYTES = 256 * MIB, XZ_CHUNK_BYTES = 64 << 10 };

bool section_is_compressed(const struct elf_section *section)
{
    return section &&
           (section->header.sh_flags & SHF_COMPRESSED || text_starts_with(section->name, ".zdebug"));
}

struct compressed_section compressed_section_read(const struct elf_section *section)
{
    struct bytes stored = section->stored;
    bool has_flag = section->header.sh_flags & SHF_COMPRESSED;
    if (has_flag && stored.size >= sizeof(Elf64_Chdr)) {
        Elf64_Chdr header;
        memcpy(&header, bytes_take(&stored, sizeof header).at, sizeof header);
        return (struct compressed_section){header.ch_type, header.ch_size, stored};
    }
    if (!has_flag && stored.size >= 4 && memcmp(stored.at, "ZLIB", 4) == 0) {
        bytes_take(&stored, 4);
        uint64_t size = __builtin_bswap64(bytes_unsigned(&stored, sizeof size));
        return (struct compressed_section){ELFCOMPRESS_ZLIB, size, stored};
    }
    return (struct compressed_section){0};
}

static bool fail_too_large(uint64_t limit, struct error *err)
{
    return fail(err, "it inflates to more than %" PRIu64 " MiB, the limit for its size", limit / MIB);
}

bool inflation_is_allowed(const struct elf_file *file, const struct elf_section *const *sections,
                          size_t count, struct error *err)
{
    uint64_t stored = 0, claimed = 0;
    for (size_t i = 0; i < count; i++) {
        if (section_is_compressed(sections[i])) {
            stored += sections[i]->stored.size;
            uint64_t size = compressed_section_read(sections[i]).size;
            claimed += MIN(size, UINT64_MAX - claimed);
        }
    }
    /* Sections can overlap. */
    uint64_t limit = inflation_limit(MIN(stored, file->contents.size));
    return claimed <= limit || fail_too_large(limit, err);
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

struct bytes section_contents(const struct elf_file *file, const struct elf_section *section)
{
    if (!section_is_compressed(section))
        return section ? section->stored : (struct bytes){0};
    struct compressed_section compressed = compressed_section_read(section);
    void **inflated = &file->sections[section - file->sections].inflated;
    if (!*inflated && inflation_is_allowed(file, &section, 1, &(struct error){0})) {
        /* Unlike allocate(), malloc() may fail, and leaves untouched what the stream does not fill. */
        SCOPED(free_memory) void *buffer = malloc(compressed.size);
        if (buffer && compressed_section_inflate(&compressed, buffer))
            *inflated = TAKE(buffer);
    }
    return (struct bytes){.at = *inflated, .size = *inflated ? compressed.size : 0};
}

static bool write_xz(lzma_stream *stream, int fd, struct error *err)
{
    uint64_t limit = inflation_limit(stream->avail_in);
    lzma_ret status = lzma_stream_decoder(stream, MAX_XZ_DICTIONARY_BYTES, 0);
    for (uint8_t chunk[XZ_CHUNK_BYTES]; status == LZMA_OK;) {
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        status = lzma_code(stream, LZMA_FINISH);
        if (stream->total_out > limit)
            return fail_too_large(limit, err);
        ssize_t size = stream->next_out - chunk;
        if (write(fd, chunk, size) != size)
            return fail_errno(err, "there is no room to inflate it");
    }
    return status == LZMA_STREAM_END || fail(err, "its compressed data is damaged");
}

int inflate_xz(struct bytes compressed, struct error *err)
{
    SCOPED(close_fd) int fd = memfd_create("debugdata", MFD_CLOEXEC);
    SCOPED(lzma_end) lzma_stream stream = {.next_in = compressed.at, .avail_in = compressed.size};
    return write_xz(&stream, fd, err) ? take_fd(&fd) : -1;
}
