/* Rows from a recording, which is untrusted. A value of the wrong type or range marks the row as bad, and
 * reads as 0; so check stored_ok() before using an id. */
#pragma once

#include "base/compression.h"
#include "base/error.h"
#include "base/intern.h"

#include <sys/types.h>

/* From the ids in a file to those in the profile. */
struct id_map {
    uint32_t *ids;
    uint32_t count;
};

/* Maps the file's next id. */
void id_map_add(struct id_map *map, uint32_t id);

struct stored_row {
    struct sqlite3_stmt *statement;
    int bad_column; /* or -1 */
    bool done;      /* set by a visitor that wants no more rows */
    struct recording_reader *reader;
};

struct recording_reader {
    char *name;
    uid_t owner;
    struct sqlite3 *database;
    uint64_t size;       /* of the file, at reader_hold() */
    uint64_t bytes_read; /* of texts and blobs */
    uint64_t steps_left; /* for the query that runs */
};

/* Refuses a file that is no recording, or has a newer format. Close the reader also after a failure. */
bool reader_open(struct recording_reader *reader, const char *path, struct error *err);
void reader_close(struct recording_reader *reader);
/* Everything that is read between these two calls comes from one commit, even if the run is still going
 * on. */
bool reader_hold(struct recording_reader *reader, struct error *err);
void reader_release(struct recording_reader *reader);

/* For columns that were added to a format version. */
bool reader_has_column(const struct recording_reader *reader, const char *table, const char *column);

typedef void row_visitor(void *context, struct stored_row *row);
/* Visits `SELECT columns FROM table rest`, and fails at the first bad row. */
bool reader_each_row(struct recording_reader *reader, const char *table, const char *columns,
                     const char *rest, row_visitor *visit, void *context, struct error *err);

struct table_reading {
    const char *name, *columns; /* the first column is "id" */
    row_visitor *visit;
};

/* Visits whole tables. `readings` ends with a NULL name. Ids count up from 0, so a missing row shows. */
bool reader_each_table(struct recording_reader *reader, const struct table_reading *readings, void *context,
                       struct error *err);

/* Fills `err`, and returns false. */
bool reader_damaged(const struct recording_reader *reader, const char *what, struct error *err);

static inline bool stored_ok(const struct stored_row *row)
{
    return row->bad_column < 0;
}

/* Marks the row as bad unless `condition` holds. Returns stored_ok(). */
bool stored_require(struct stored_row *row, int column, bool condition);
bool stored_is_null(const struct stored_row *row, int column);
/* Any 64 bits, as an address has. */
uint64_t stored_bits(struct stored_row *row, int column);
uint64_t stored_number(struct stored_row *row, int column, uint64_t largest);
uint32_t stored_id(struct stored_row *row, int column, const struct id_map *map);
/* NULL gives NO_ID. */
uint32_t stored_optional_id(struct stored_row *row, int column, const struct id_map *map);
/* Valid until the next row. NULL stays NULL. */
const char *stored_text(struct stored_row *row, int column);
/* Copies a blob of just that size. False for NULL. */
bool stored_bytes(struct stored_row *row, int column, void *bytes, size_t size);
/* A size, and the blob in the column after it. The caller clears it. */
struct packed stored_packed(struct stored_row *row, int column, size_t largest);
