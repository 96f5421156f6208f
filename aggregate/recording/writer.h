/* The file behind a recording that is being written: takes rows, and commits them.
 * After a failure every call does nothing, and writer_commit() tells the cause. */
#pragma once

#include "base/compression.h"
#include "base/error.h"
#include "base/intern.h"
#include "base/memory.h"

struct sql_value {
    enum { SQL_VALUE_NULL, SQL_VALUE_NUMBER, SQL_VALUE_TEXT, SQL_VALUE_BLOB } kind;
    uint64_t number; /* or the size of a blob */
    const void *bytes;
};

/* The file has no name until its first commit. */
struct recording_writer *writer_create(const char *path, bool force, struct error *err);
void writer_destroy(struct recording_writer *writer);

/* Runs a statement, which is prepared once for each address that `sql` has: pass a literal. */
void writer_run(struct recording_writer *writer, const char *sql, const struct sql_value *values,
                size_t count);
#define WRITE_SQL(writer, sql, ...) \
    writer_run(writer, sql, (struct sql_value[]){__VA_ARGS__}, COUNT_OF(((struct sql_value[]){__VA_ARGS__})))

/* While another program reads the file, a commit is skipped, and its rows go with the next. The last one
 * waits. */
bool writer_commit(struct recording_writer *writer, bool last, struct error *err);

static inline struct sql_value as_number(uint64_t number)
{
    return (struct sql_value){.kind = SQL_VALUE_NUMBER, .number = number};
}

static inline struct sql_value as_id(uint32_t id)
{
    return (struct sql_value){.kind = id == NO_ID ? SQL_VALUE_NULL : SQL_VALUE_NUMBER, .number = id};
}

static inline struct sql_value as_text(const char *text)
{
    return (struct sql_value){.kind = text && *text ? SQL_VALUE_TEXT : SQL_VALUE_NULL, .bytes = text};
}

static inline struct sql_value as_blob(const void *bytes, size_t size)
{
    return (struct sql_value){size ? SQL_VALUE_BLOB : SQL_VALUE_NULL, size, bytes};
}

static inline struct sql_value as_packed(const struct packed *packed)
{
    return as_blob(packed->bytes, packed->stored_size);
}
