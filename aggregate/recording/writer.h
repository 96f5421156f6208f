/* The file behind a recording that is being written: rows go in, and commits make them last.
 * After a failure every call does nothing, and store_commit() tells the cause. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "base/memory.h"
#include "base/packed.h"

struct store_value {
    enum { STORE_NULL, STORE_NUMBER, STORE_TEXT, STORE_BLOB } kind;
    uint64_t number; /* or the size of a blob */
    const void *bytes;
};

/* The file has no name until its first commit. */
struct store *store_create(const char *path, bool force, struct error *err);
void store_destroy(struct store *store);

/* Runs a statement, which is prepared once for each address that `sql` has: pass a literal. */
void store_run(struct store *store, const char *sql, const struct store_value *values, size_t count);
#define STORE(store, sql, ...)                                 \
    store_run(store, sql, (struct store_value[]){__VA_ARGS__}, \
              COUNT_OF(((struct store_value[]){__VA_ARGS__})))

/* While another program reads the file, any commit but the last is put off to the next one. */
bool store_commit(struct store *store, bool last, struct error *err);

static inline struct store_value as_number(uint64_t number)
{
    return (struct store_value){.kind = STORE_NUMBER, .number = number};
}

static inline struct store_value as_id(uint32_t id)
{
    return (struct store_value){.kind = id == NO_ID ? STORE_NULL : STORE_NUMBER, .number = id};
}

static inline struct store_value as_text(const char *text)
{
    return (struct store_value){.kind = text && *text ? STORE_TEXT : STORE_NULL, .bytes = text};
}

static inline struct store_value as_blob(const void *bytes, size_t size)
{
    return (struct store_value){size ? STORE_BLOB : STORE_NULL, size, bytes};
}

static inline struct store_value as_packed(const struct packed *packed)
{
    return as_blob(packed->bytes, packed->stored_size);
}
