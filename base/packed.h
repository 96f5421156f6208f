/* Bytes kept as in an SQLite archive: a zlib stream, or as they are where that would be no shorter. */
#pragma once

#include <stddef.h>

struct packed {
    unsigned char *bytes;
    size_t stored_size, size; /* equal where the bytes are not compressed */
};

struct packed packed_create(const void *bytes, size_t size);
void packed_clear(struct packed *packed);
/* The `size` original bytes and a zero byte, which the caller frees; or NULL if the stream is damaged. */
void *packed_expand(const struct packed *packed);
