#include "aggregate/recording/reader.h"

#include "aggregate/recording/schema.h"
#include "base/compression.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

enum { BUSY_TIMEOUT_MS = 10000, VALUE_LIMIT = 128 << 20 };
/* In instructions of SQLite's virtual machine. A sound file needs about one for each of its bytes. */
enum { STEPS_PER_BYTE = 16, STEPS_PER_CHECK = 1000 };

DEFINE_GUARD(finalize_statement, sqlite3_stmt, sqlite3_finalize)

bool reader_damaged(const struct recording_reader *reader, const char *what, struct error *err)
{
    fail(err, "%s is damaged: %s", reader->name, what);
    return fail_hint(err, "if it is a copy, copy it again, after its run has ended");
}

static bool refuse_foreign(const struct recording_reader *reader, struct error *err)
{
    fail(err, "%s is not a stakeout recording", reader->name);
    return fail_hint(err, "recordings are made with -o NAME.stakeout");
}

static bool fail_database(const struct recording_reader *reader, struct error *err)
{
    int status = sqlite3_errcode(reader->database);
    if (status == SQLITE_NOTADB)
        return refuse_foreign(reader, err);
    if (status == SQLITE_CORRUPT || status == SQLITE_ERROR || status == SQLITE_TOOBIG)
        return reader_damaged(reader, sqlite3_errmsg(reader->database), err);
    if (status == SQLITE_INTERRUPT)
        return reader_damaged(reader, "a table has more rows than the file can hold", err);
    if (status != SQLITE_READONLY)
        return fail(err, "cannot read %s: %s", reader->name, sqlite3_errmsg(reader->database));
    fail(err, "%s was cut off in the middle of a write, which only its owner can undo", reader->name);
    return fail_hint(err, "copy it and %s-journal to a folder of your own, and open the copy", reader->name);
}

static bool query_number(struct recording_reader *reader, const char *sql, int64_t *number, struct error *err)
{
    SCOPED(finalize_statement) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(reader->database, sql, -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_ROW)
        return fail_database(reader, err);
    *number = sqlite3_column_int64(statement, 0);
    return true;
}

static bool check_format(struct recording_reader *reader, struct error *err)
{
    int64_t application = 0, version = 0;
    if (!query_number(reader, "PRAGMA application_id", &application, err) ||
        !query_number(reader, "PRAGMA user_version", &version, err))
        return false;
    if (application != RECORDING_APPLICATION_ID)
        return refuse_foreign(reader, err);
    if (version < 1)
        return reader_damaged(reader, "it has no format version", err);
    if (version <= RECORDING_VERSION)
        return true;
    fail(err, "%s has format version %" PRId64 ", and this stakeout reads up to version %d", reader->name,
         version, RECORDING_VERSION);
    return fail_hint(err, "open it with a newer stakeout");
}

static bool check_file(struct recording_reader *reader, struct error *err)
{
    SCOPED(close_fd) int fd = open(reader->name, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || faccessat(AT_FDCWD, reader->name, R_OK, AT_EACCESS) < 0)
        return fail_errno(err, "cannot read %s", reader->name);
    if (!S_ISREG(status.st_mode))
        return fail(err, "cannot read %s: it is not a regular file", reader->name);
    reader->owner = status.st_uid;
    return status.st_size > 0 || fail(err, "%s is empty", reader->name);
}

/* The file's own schema could hold views and virtual tables that never end. */
static void restrict_database(sqlite3 *database)
{
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_drop_modules(database, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, VALUE_LIMIT);
    sqlite3_exec(database, "PRAGMA query_only = ON; PRAGMA cell_size_check = ON", NULL, NULL, NULL);
}

bool reader_open(struct recording_reader *reader, const char *path, struct error *err)
{
    *reader = (struct recording_reader){.name = text_copy(path)};
    if (!check_file(reader, err))
        return false;
    /* SQLite would take a name that starts with "file:" for a URI. */
    SCOPED(free_memory) char *plain = text_format("%s%s", *path == '/' ? "" : "./", path);
    /* Undoing a write that was cut off takes write access, which another user's journal must not get. */
    int access = reader->owner == geteuid() ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
    if (sqlite3_open_v2(plain, &reader->database, access | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail_database(reader, err);
    sqlite3_busy_timeout(reader->database, BUSY_TIMEOUT_MS);
    restrict_database(reader->database);
    return check_format(reader, err);
}

void reader_close(struct recording_reader *reader)
{
    sqlite3_close(reader->database);
    free(reader->name);
}

bool reader_hold(struct recording_reader *reader, struct error *err)
{
    if (sqlite3_exec(reader->database, "BEGIN", NULL, NULL, NULL) != SQLITE_OK)
        return fail_database(reader, err);
    int64_t page_count = 0, page_size = 0;
    bool held = query_number(reader, "PRAGMA page_count", &page_count, err) &&
                query_number(reader, "PRAGMA page_size", &page_size, err);
    reader->size = page_count * page_size;
    return held;
}

void reader_release(struct recording_reader *reader)
{
    sqlite3_exec(reader->database, "ROLLBACK", NULL, NULL, NULL);
}

bool reader_has_column(const struct recording_reader *reader, const char *table, const char *column)
{
    return sqlite3_table_column_metadata(reader->database, NULL, table, column, NULL, NULL, NULL, NULL,
                                         NULL) == SQLITE_OK;
}

/* A generated column is computed as it is read, at any cost that the file chooses. */
static bool check_columns_are_stored(struct recording_reader *reader, const char *table, const char *columns,
                                     struct error *err)
{
    enum { NAME = 1, HIDDEN = 6 };
    SCOPED(free_memory) char *sql = text_format("PRAGMA table_xinfo(%s)", table);
    SCOPED(finalize_statement) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(reader->database, sql, -1, &statement, NULL) != SQLITE_OK)
        return fail_database(reader, err);
    while (sqlite3_step(statement) == SQLITE_ROW)
        if (sqlite3_column_int(statement, HIDDEN) &&
            strcasestr(columns, (const char *)sqlite3_column_text(statement, NAME) ?: ""))
            return reader_damaged(reader, "it has a generated column", err);
    return true;
}

/* A crafted file can make a small table nearly endless, with pages that each refer to the next many times. */
static int is_out_of_steps(void *argument)
{
    struct recording_reader *reader = argument;
    reader->steps_left -= MIN(reader->steps_left, STEPS_PER_CHECK);
    return reader->steps_left == 0;
}

/* A crafted file can store a value once and have it read many times, as a column's default or in a page that
 * many rows share. Blobs count with their compressed size: generated source shrinks hundreds of times, and
 * its recording must open. */
static bool is_too_large(const struct recording_reader *reader)
{
    return reader->bytes_read > inflation_limit(reader->size);
}

static bool count_bytes(struct stored_row *row, int column, size_t size)
{
    row->reader->bytes_read += size;
    return stored_require(row, column, !is_too_large(row->reader));
}

bool reader_each_row(struct recording_reader *reader, const char *table, const char *columns,
                     const char *rest, row_visitor *visit, void *context, struct error *err)
{
    reader->steps_left = STEPS_PER_BYTE * reader->size;
    sqlite3_progress_handler(reader->database, STEPS_PER_CHECK, is_out_of_steps, reader);
    if (!check_columns_are_stored(reader, table, columns, err))
        return false;
    SCOPED(free_memory) char *sql = text_format("SELECT %s FROM %s %s", columns, table, rest);
    SCOPED(finalize_statement) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(reader->database, sql, -1, &statement, NULL) != SQLITE_OK)
        return fail_database(reader, err);

    struct stored_row row = {.statement = statement, .bad_column = -1, .reader = reader};
    for (uint64_t number = 1; !row.done; number++) {
        int status = sqlite3_step(statement);
        if (status != SQLITE_ROW)
            return status == SQLITE_DONE || fail_database(reader, err);
        visit(context, &row);
        if (is_too_large(reader))
            return fail(err,
                        "%s is too large: its values add up to over %" PRIu64 " MiB, the limit for its size",
                        reader->name, inflation_limit(reader->size) >> 20);
        if (!stored_ok(&row)) {
            SCOPED(free_memory)
            char *what = text_format("%s.%s is wrong in row %" PRIu64, table,
                                     sqlite3_column_name(statement, row.bad_column), number);
            return reader_damaged(reader, what, err);
        }
    }
    return true;
}

struct numbered_rows {
    row_visitor *visit;
    void *context;
    uint32_t count;
};

static void visit_numbered(void *context, struct stored_row *row)
{
    struct numbered_rows *rows = context;
    if (stored_require(row, 0, stored_bits(row, 0) == rows->count++))
        rows->visit(rows->context, row);
}

bool reader_each_table(struct recording_reader *reader, const struct table_reading *readings, void *context,
                       struct error *err)
{
    for (const struct table_reading *table = readings; table->name; table++) {
        struct numbered_rows rows = {table->visit, context, 0};
        if (!reader_each_row(reader, table->name, table->columns, "ORDER BY id", visit_numbered, &rows, err))
            return false;
    }
    return true;
}

void id_map_add(struct id_map *map, uint32_t id)
{
    *APPEND(map->ids, map->count) = id;
}

bool stored_require(struct stored_row *row, int column, bool condition)
{
    if (!condition && stored_ok(row))
        row->bad_column = column;
    return stored_ok(row);
}

bool stored_is_null(const struct stored_row *row, int column)
{
    return sqlite3_column_type(row->statement, column) == SQLITE_NULL;
}

uint64_t stored_bits(struct stored_row *row, int column)
{
    sqlite3_value *value = sqlite3_column_value(row->statement, column);
    bool is_integer = sqlite3_value_type(value) == SQLITE_INTEGER;
    return stored_require(row, column, is_integer) ? (uint64_t)sqlite3_value_int64(value) : 0;
}

uint64_t stored_number(struct stored_row *row, int column, uint64_t largest)
{
    uint64_t number = stored_bits(row, column);
    return stored_require(row, column, number <= largest) ? number : 0;
}

uint32_t stored_id(struct stored_row *row, int column, const struct id_map *map)
{
    uint64_t id = stored_bits(row, column);
    return stored_require(row, column, id < map->count) ? map->ids[id] : 0;
}

uint32_t stored_optional_id(struct stored_row *row, int column, const struct id_map *map)
{
    return stored_is_null(row, column) ? NO_ID : stored_id(row, column, map);
}

const char *stored_text(struct stored_row *row, int column)
{
    int type = sqlite3_column_type(row->statement, column);
    if (type == SQLITE_NULL || !stored_require(row, column, type == SQLITE_TEXT) ||
        !count_bytes(row, column, (size_t)sqlite3_column_bytes(row->statement, column)))
        return NULL;
    return (const char *)sqlite3_column_text(row->statement, column);
}

bool stored_bytes(struct stored_row *row, int column, void *bytes, size_t size)
{
    const void *blob = sqlite3_column_blob(row->statement, column);
    if (!blob || !stored_require(row, column, (size_t)sqlite3_column_bytes(row->statement, column) == size))
        return false;
    memcpy(bytes, blob, size);
    return true;
}

struct packed stored_packed(struct stored_row *row, int column, size_t largest)
{
    size_t size = stored_number(row, column, largest);
    const void *bytes = sqlite3_column_blob(row->statement, column + 1);
    size_t stored_size = (size_t)sqlite3_column_bytes(row->statement, column + 1);
    if (!stored_require(row, column + 1, stored_size <= size && (stored_size > 0 || size == 0)) ||
        !count_bytes(row, column, stored_size))
        return (struct packed){0};
    return (struct packed){duplicate(bytes, stored_size), stored_size, size};
}
