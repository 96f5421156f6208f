/* Random access to untrusted bytes. What lies past the end is empty, zero or NULL. */
#pragma once

#include "base/bytes.h"

/* What follows the first `offset` bytes. */
static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    if (offset >= bytes.size)
        return (struct bytes){0};
    return (struct bytes){.at = bytes.at + offset, .size = bytes.size - offset};
}

static inline struct bytes bytes_slice(struct bytes bytes, uint64_t offset, uint64_t size)
{
    bytes = bytes_from(bytes, offset);
    return size <= bytes.size ? (struct bytes){.at = bytes.at, .size = size} : (struct bytes){0};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.at, b.at, a.size) == 0);
}

/* An unsigned number that is `size` bytes wide, 8 at most. */
static inline uint64_t bytes_number_at(struct bytes bytes, uint64_t offset, size_t size)
{
    bytes = bytes_from(bytes, offset);
    return bytes_unsigned(&bytes, size);
}

/* NULL unless the string ends within the bytes. */
static inline const char *bytes_string_at(struct bytes bytes, uint64_t offset)
{
    bytes = bytes_from(bytes, offset);
    bool ends = bytes.size > 0 && (bytes.at[bytes.size - 1] == 0 || memchr(bytes.at, 0, bytes.size));
    return ends ? (const char *)bytes.at : NULL;
}
