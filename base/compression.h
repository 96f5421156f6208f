/* Deflate, for recordings and exports. */
#pragma once

#include "base/text_stream.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

/* Bytes kept as in an SQLite archive: a zlib stream, or as they are where that would be no shorter. */
struct packed {
    unsigned char *bytes;
    size_t stored_size, size; /* equal where the bytes are not compressed */
};

struct packed packed_create(const void *bytes, size_t size);
void packed_clear(struct packed *packed);
/* The `size` original bytes and a zero byte, which the caller frees; or NULL if the stream is damaged. */
void *packed_expand(const struct packed *packed);

/* Closes the stream, and gives what was written to it as a gzip file of `*size` bytes, which the caller
 * frees. */
__attribute__((returns_nonnull)) unsigned char *gzip_from_stream(struct text_stream *stream, size_t *size);

/* How far the compressed parts of one untrusted file may inflate, so that a small file cannot take all
 * memory. Real debug information, code and source shrink less than twentyfold. */
static inline uint64_t inflation_limit(uint64_t stored_size)
{
    const uint64_t always_allowed = UINT64_C(64) << 20, ratio = 50, most = UINT64_C(8) << 30;
    return MIN(always_allowed + ratio * MIN(stored_size, most), most);
}
