#include "aggregate/recording/writer.h"

#include "aggregate/recording/descriptor_vfs.h"
#include "aggregate/recording/schema.h"
#include "base/draft_file.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

enum { LAST_COMMIT_TIMEOUT_MS = 10000 };

struct statement {
    const char *sql;
    sqlite3_stmt *prepared;
};

struct recording_writer {
    char *name;             /* as the user typed it */
    char *path;             /* absolute, and with no link among its folders */
    struct draft_file file; /* kept open until the last commit, to hold its lock */
    bool force, published, failed;
    struct error failure;
    sqlite3 *database;
    struct statement *statements;
    size_t statement_count;
};

static bool is_at(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static bool check_still_ours(struct recording_writer *writer)
{
    if (!writer->failed && writer->published && !is_at(writer->file.fd, writer->path)) {
        fail(&writer->failure, "cannot write %s: it was removed or replaced during the run", writer->name);
        writer->failed = true;
    }
    return !writer->failed;
}

static bool check(struct recording_writer *writer, int status)
{
    if (status == SQLITE_OK || status == SQLITE_DONE || writer->failed)
        return !writer->failed;
    int code = status == SQLITE_FULL ? ENOSPC : 0;
    if (status == SQLITE_IOERR || status == SQLITE_CANTOPEN)
        code = sqlite3_system_errno(writer->database) ?: errno;
    if (!check_still_ours(writer))
        return false;
    const char *cause = status == SQLITE_BUSY ? "another program keeps it locked" : sqlite3_errstr(status);
    fail(&writer->failure, "cannot write %s: %s", writer->name, code ? strerror(code) : cause);
    writer->failure.code = code;
    writer->failed = true;
    if (writer->published)
        fail_hint(&writer->failure, "the recording holds the run up to that moment, and can be opened");
    return false;
}

static bool execute(struct recording_writer *writer, const char *sql)
{
    return !writer->failed && check(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
}

/* A rollback journal rather than a write-ahead log: between commits the file is whole by itself, and may be
 * copied. Nothing is synced, which would stall the target's own disk twice a second. */
static bool open_database(struct recording_writer *writer)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
    int status = writer->published ? sqlite3_open_v2(writer->path, &writer->database, flags, NULL)
                                   : database_open_descriptor(writer->file.fd, &writer->database);
    return check(writer, status) && check_still_ours(writer) &&
           execute(writer, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY");
}

static void close_database(struct recording_writer *writer)
{
    while (writer->statement_count > 0)
        sqlite3_finalize(writer->statements[--writer->statement_count].prepared);
    sqlite3_close(TAKE(writer->database));
}

static bool refuse_to_replace(const char *name, struct error *err)
{
    fail(err, "%s exists already", name);
    return fail_hint(err, "choose another name, or add --force to replace it");
}

/* A run keeps its recording's first byte locked. SQLite's own locks lie elsewhere in the file. False only if
 * another run has the lock: a file system without locks must not prevent a recording. */
static bool lock_as_writer(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) == 0 || errno != EAGAIN;
}

/* Two runs under one name would also share a journal. `old_fd` keeps the file that is there locked. */
static bool claim_old_file(const struct recording_writer *writer, int *old_fd, struct error *err)
{
    *old_fd = open(writer->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (*old_fd < 0 || (lock_as_writer(*old_fd) && is_at(*old_fd, writer->path)))
        return true;
    fail(err, "another run is recording into %s", writer->name);
    return fail_hint(err, "choose another name, or wait until that run has ended");
}

static bool choose_path(struct recording_writer *writer, struct error *err)
{
    SCOPED(free_memory) char *copy = text_copy(writer->name);
    SCOPED(free_memory) char *folder = realpath(dirname(copy), NULL);
    if (!folder)
        return fail_errno(err, "cannot create %s", writer->name);
    writer->path = text_format("%s/%s", folder, path_base_name(writer->name));

    struct stat status;
    if (lstat(writer->path, &status) < 0)
        return errno == ENOENT || fail_errno(err, "cannot create %s", writer->name);
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail(err, "cannot record into %s: it is not a regular file", writer->name);
    SCOPED(close_fd) int old_fd = -1;
    return writer->force ? claim_old_file(writer, &old_fd, err) : refuse_to_replace(writer->name, err);
}

static bool create_draft_file(struct recording_writer *writer, struct error *err)
{
    return (draft_file_create(&writer->file, writer->path) && lock_as_writer(writer->file.fd)) ||
           fail_errno(err, "cannot create %s", writer->name);
}

static void start_draft(struct recording_writer *writer)
{
    /* Small pages keep a short recording small: each table takes at least one. */
    SCOPED(free_memory)
    char *setup = text_format("PRAGMA page_size = 1024; PRAGMA journal_mode = MEMORY; BEGIN;"
                              "PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
                              RECORDING_APPLICATION_ID, RECORDING_VERSION, recording_schema);
    writer->failed = !create_draft_file(writer, &writer->failure);
    if (!writer->failed && open_database(writer))
        execute(writer, setup);
}

/* Only checks that the file can be created. The real one is created with the first row, so that children
 * forked before then do not inherit its lock. */
struct recording_writer *writer_create(const char *path, bool force, struct error *err)
{
    struct recording_writer *writer = NEW(struct recording_writer);
    writer->name = text_copy(path);
    writer->file = NO_DRAFT_FILE;
    writer->force = force;
    if (choose_path(writer, err) && create_draft_file(writer, err)) {
        draft_file_close(&writer->file);
        return writer;
    }
    writer_destroy(writer);
    return NULL;
}

void writer_destroy(struct recording_writer *writer)
{
    close_database(writer);
    draft_file_close(&writer->file);
    free(writer->statements);
    free(writer->path);
    free(writer->name);
    free(writer);
}

static sqlite3_stmt *prepare(struct recording_writer *writer, const char *sql)
{
    for (size_t i = 0; i < writer->statement_count; i++)
        if (writer->statements[i].sql == sql)
            return writer->statements[i].prepared;
    sqlite3_stmt *prepared;
    if (!check(writer, sqlite3_prepare_v2(writer->database, sql, -1, &prepared, NULL)))
        return NULL;
    *APPEND(writer->statements, writer->statement_count) = (struct statement){sql, prepared};
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    switch (value->kind) {
    case SQL_VALUE_NUMBER:
        return sqlite3_bind_int64(statement, index, (sqlite3_int64)value->number);
    case SQL_VALUE_TEXT:
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    case SQL_VALUE_BLOB:
        return sqlite3_bind_blob64(statement, index, value->bytes, value->number, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

void writer_run(struct recording_writer *writer, const char *sql, const struct sql_value *values,
                size_t count)
{
    if (!writer->failed && !writer->database)
        start_draft(writer);
    if (writer->failed || (sqlite3_get_autocommit(writer->database) && !execute(writer, "BEGIN")))
        return;
    sqlite3_stmt *statement = prepare(writer, sql);
    for (size_t i = 0; i < count && !writer->failed; i++)
        check(writer, bind_value(statement, (int)i + 1, &values[i]));
    if (!writer->failed)
        check(writer, sqlite3_step(statement));
    sqlite3_reset(statement);
}

static bool name_draft(struct recording_writer *writer, struct error *err)
{
    if (draft_file_publish(&writer->file, writer->path, false))
        return true;
    if (errno != EEXIST)
        return fail_errno(err, "cannot create %s", writer->name);
    if (!writer->force)
        return refuse_to_replace(writer->name, err);
    SCOPED(close_fd) int old_fd = -1;
    return claim_old_file(writer, &old_fd, err) && (draft_file_publish(&writer->file, writer->path, true) ||
                                                    fail_errno(err, "cannot create %s", writer->name));
}

/* SQLite names the journal after the file, and so has to open it anew. */
static void publish(struct recording_writer *writer)
{
    close_database(writer);
    writer->published = name_draft(writer, &writer->failure);
    writer->failed = !writer->published;
    if (writer->failed)
        return;

    /* A journal that a killed run left under this name would be rolled back into the new file. */
    SCOPED(free_memory) char *journal = text_format("%s-journal", writer->path);
    unlink(journal);
    if (open_database(writer))
        execute(writer, "PRAGMA cache_spill = OFF");
}

bool writer_commit(struct recording_writer *writer, bool last, struct error *err)
{
    if (check_still_ours(writer) && writer->database && !sqlite3_get_autocommit(writer->database)) {
        sqlite3_busy_timeout(writer->database, last ? LAST_COMMIT_TIMEOUT_MS : 0);
        int status = sqlite3_exec(writer->database, "COMMIT", NULL, NULL, NULL);
        if (status == SQLITE_BUSY && !last)
            return true;
        if (check(writer, status) && !writer->published)
            publish(writer);
    }
    if (!writer->failed && !last)
        return true;
    close_database(writer); /* after a failure, rolls back and lets readers in */
    draft_file_close(&writer->file);
    if (writer->failed)
        *err = writer->failure;
    return !writer->failed;
}
