#include "base/compression.h"

#include "base/memory.h"
#include "base/scope.h"

#include <libdeflate.h>
#include <string.h>
#include <zlib.h>

enum { USUAL_LEVEL = 6 };

struct packed packed_create(const void *bytes, size_t size)
{
    /* Setting up a compressor takes longer than packing a small function. */
    static struct libdeflate_compressor *compressor;
    compressor = compressor ?: libdeflate_alloc_compressor(USUAL_LEVEL);
    SCOPED(free_memory) unsigned char *stream = reallocate(NULL, size, 1);
    size_t stored_size =
        compressor && size > 0 ? libdeflate_zlib_compress(compressor, bytes, size, stream, size - 1) : 0;
    if (stored_size == 0)
        return (struct packed){duplicate(bytes, size), size, size};
    return (struct packed){duplicate(stream, stored_size), stored_size, size};
}

void packed_clear(struct packed *packed)
{
    free(packed->bytes);
    *packed = (struct packed){0};
}

void *packed_expand(const struct packed *packed)
{
    uLongf size = packed->size;
    SCOPED(free_memory) unsigned char *bytes = allocate(size + 1, 1);
    if (packed->stored_size == size)
        memcpy(bytes, size ? (const void *)packed->bytes : "", size);
    else if (uncompress(bytes, &size, packed->bytes, packed->stored_size) != Z_OK || size != packed->size)
        return NULL;
    return TAKE(bytes);
}

/* Higher levels take several times as long on profiles, and save a few percent. */
enum { GZIP_LEVEL = 1 };

unsigned char *gzip_from_stream(struct text_stream *stream, size_t *size)
{
    SCOPED(free_memory) char *plain = text_stream_close(stream);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
    if (!compressor)
        abort();
    size_t room = libdeflate_gzip_compress_bound(compressor, stream->size);
    unsigned char *packed = reallocate(NULL, room, 1);
    *size = libdeflate_gzip_compress(compressor, plain, stream->size, packed, room);
    libdeflate_free_compressor(compressor);
    return packed;
}
