/* Reads untrusted little-endian data. Past the end every read gives 0 and sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const unsigned char *at;
    size_t size; /* what is left */
    bool failed;
};

#define BYTES_OF(variable) \
    ((struct bytes){.at = (const unsigned char *)&(variable), .size = sizeof(variable)})

/* Without its zero byte. */
static inline struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){.at = (const unsigned char *)text, .size = strlen(text)};
}

/* Splits off the next `size` bytes. */
static inline struct bytes bytes_take(struct bytes *bytes, uint64_t size)
{
    if (bytes->failed || size > bytes->size) {
        *bytes = (struct bytes){.at = bytes->at, .failed = true};
        return *bytes;
    }
    struct bytes taken = {.at = bytes->at, .size = size};
    if (size)
        *bytes = (struct bytes){.at = bytes->at + size, .size = bytes->size - size};
    return taken;
}

/* `size` is at most 8. */
static inline uint64_t bytes_unsigned(struct bytes *bytes, size_t size)
{
    uint64_t value = 0;
    struct bytes taken = bytes_take(bytes, size);
    if (taken.size)
        memcpy(&value, taken.at, taken.size);
    return value;
}

static inline int64_t sign_extend(uint64_t value, size_t bits)
{
    return bits == 0 || bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t bytes_signed(struct bytes *bytes, size_t size)
{
    return sign_extend(bytes_unsigned(bytes, size), 8 * size);
}

static inline uint64_t bytes_uleb(struct bytes *bytes)
{
    uint64_t value = 0, byte = 0x80;
    for (size_t shift = 0; byte & 0x80; shift += 7) {
        byte = bytes_unsigned(bytes, 1);
        value |= shift < 64 ? (byte & 0x7f) << shift : 0;
    }
    return value;
}

static inline int64_t bytes_sleb(struct bytes *bytes)
{
    size_t before = bytes->size;
    uint64_t value = bytes_uleb(bytes);
    return sign_extend(value, 7 * (before - bytes->size));
}

/* Text that ends in a zero byte; "" on failure. */
static inline const char *bytes_text(struct bytes *bytes)
{
    size_t length = bytes->size ? strnlen((const char *)bytes->at, bytes->size) : 0;
    struct bytes text = bytes_take(bytes, length + 1);
    return text.failed ? "" : (const char *)text.at;
}

/* The rest give random access. What lies past the end is empty, zero or NULL. */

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
