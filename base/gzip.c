#include "base/gzip.h"

#include "base/memory.h"
#include "base/scope.h"

#include <libdeflate.h>

/* Higher levels take several times as long on profiles, and save a few percent. */
enum { LEVEL = 1 };

unsigned char *gzip_from_stream(struct text_stream *stream, size_t *size)
{
    SCOPED(free_memory) char *plain = text_stream_close(stream);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);
    if (!compressor)
        abort();
    size_t room = libdeflate_gzip_compress_bound(compressor, stream->size);
    unsigned char *packed = reallocate(NULL, room, 1);
    *size = libdeflate_gzip_compress(compressor, plain, stream->size, packed, room);
    libdeflate_free_compressor(compressor);
    return packed;
}
