#include "base/packed.h"

#include "base/memory.h"
#include "base/scope.h"

#include <string.h>
#include <zlib.h>

struct packed packed_create(const void *bytes, size_t size)
{
    uLongf stored_size = compressBound(size);
    SCOPED(free_memory) unsigned char *stream = reallocate(NULL, stored_size, 1);
    if (compress(stream, &stored_size, bytes, size) != Z_OK || stored_size >= size)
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
