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

enum { LAST_COMMIT_PATIENCE_MS = 10000 };

struct statement {
    const char *sql;
    sqlite3_stmt *prepared;
};

struct store {
    char *name;             /* as the user typed it */
    char *path;             /* absolute, and with no link among its folders */
    struct draft_file file; /* open until the last commit, for the sake of its lock */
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

static bool check_still_ours(struct store *store)
{
    if (!store->failed && store->published && !is_at(store->file.fd, store->path)) {
        fail(&store->failure, "cannot write %s: it was removed or replaced during the run", store->name);
        store->failed = true;
    }
    return !store->failed;
}

static bool check(struct store *store, int status)
{
    if (status == SQLITE_OK || status == SQLITE_DONE || store->failed)
        return !store->failed;
    int code = status == SQLITE_FULL ? ENOSPC : 0;
    if (status == SQLITE_IOERR || status == SQLITE_CANTOPEN)
        code = sqlite3_system_errno(store->database) ?: errno;
    if (!check_still_ours(store))
        return false;
    const char *cause = status == SQLITE_BUSY ? "another program keeps it locked" : sqlite3_errstr(status);
    fail(&store->failure, "cannot write %s: %s", store->name, code ? strerror(code) : cause);
    store->failure.code = code;
    store->failed = true;
    if (store->published)
        fail_hint(&store->failure, "the recording holds the run up to that moment, and can be opened");
    return false;
}

static bool execute(struct store *store, const char *sql)
{
    return !store->failed && check(store, sqlite3_exec(store->database, sql, NULL, NULL, NULL));
}

/* A rollback journal rather than a write-ahead log: between commits the file is whole by itself, and may be
 * copied. Nothing is synced, which would stall the target's own disk twice a second. */
static bool open_database(struct store *store)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
    int status = store->published ? sqlite3_open_v2(store->path, &store->database, flags, NULL)
                                  : database_open_descriptor(store->file.fd, &store->database);
    return check(store, status) && check_still_ours(store) &&
           execute(store, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY");
}

static void close_database(struct store *store)
{
    while (store->statement_count > 0)
        sqlite3_finalize(store->statements[--store->statement_count].prepared);
    sqlite3_close(TAKE(store->database));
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
static bool claim_old_file(const struct store *store, int *old_fd, struct error *err)
{
    *old_fd = open(store->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (*old_fd < 0 || (lock_as_writer(*old_fd) && is_at(*old_fd, store->path)))
        return true;
    fail(err, "another run is recording into %s", store->name);
    return fail_hint(err, "choose another name, or wait until that run has ended");
}

static bool choose_path(struct store *store, struct error *err)
{
    SCOPED(free_memory) char *copy = text_copy(store->name);
    SCOPED(free_memory) char *folder = realpath(dirname(copy), NULL);
    if (!folder)
        return fail_errno(err, "cannot create %s", store->name);
    store->path = text_format("%s/%s", folder, path_base_name(store->name));

    struct stat status;
    if (lstat(store->path, &status) < 0)
        return errno == ENOENT || fail_errno(err, "cannot create %s", store->name);
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail(err, "cannot record into %s: it is not a regular file", store->name);
    SCOPED(close_fd) int old_fd = -1;
    return store->force ? claim_old_file(store, &old_fd, err) : refuse_to_replace(store->name, err);
}

static bool create_draft_file(struct store *store, struct error *err)
{
    return (draft_file_create(&store->file, store->path) && lock_as_writer(store->file.fd)) ||
           fail_errno(err, "cannot create %s", store->name);
}

static void start_draft(struct store *store)
{
    /* Small pages keep a short recording small: each table takes at least one. */
    SCOPED(free_memory)
    char *setup = text_format("PRAGMA page_size = 1024; PRAGMA journal_mode = MEMORY; BEGIN;"
                              "PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
                              RECORDING_APPLICATION_ID, RECORDING_VERSION, recording_schema);
    store->failed = !create_draft_file(store, &store->failure);
    if (!store->failed && open_database(store))
        execute(store, setup);
}

/* The draft is made anew for the first row, so that no child that is forked before then shares its lock. */
struct store *store_create(const char *path, bool force, struct error *err)
{
    struct store *store = NEW(struct store);
    store->name = text_copy(path);
    store->file = NO_DRAFT_FILE;
    store->force = force;
    if (choose_path(store, err) && create_draft_file(store, err)) {
        draft_file_close(&store->file);
        return store;
    }
    store_destroy(store);
    return NULL;
}

void store_destroy(struct store *store)
{
    close_database(store);
    draft_file_close(&store->file);
    free(store->statements);
    free(store->path);
    free(store->name);
    free(store);
}

static sqlite3_stmt *prepare(struct store *store, const char *sql)
{
    for (size_t i = 0; i < store->statement_count; i++)
        if (store->statements[i].sql == sql)
            return store->statements[i].prepared;
    sqlite3_stmt *prepared;
    if (!check(store, sqlite3_prepare_v2(store->database, sql, -1, &prepared, NULL)))
        return NULL;
    *APPEND(store->statements, store->statement_count) = (struct statement){sql, prepared};
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct store_value *value)
{
    switch (value->kind) {
    case STORE_NUMBER:
        return sqlite3_bind_int64(statement, index, (sqlite3_int64)value->number);
    case STORE_TEXT:
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    case STORE_BLOB:
        return sqlite3_bind_blob64(statement, index, value->bytes, value->number, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

void store_run(struct store *store, const char *sql, const struct store_value *values, size_t count)
{
    if (!store->failed && !store->database)
        start_draft(store);
    if (store->failed || (sqlite3_get_autocommit(store->database) && !execute(store, "BEGIN")))
        return;
    sqlite3_stmt *statement = prepare(store, sql);
    for (size_t i = 0; i < count && !store->failed; i++)
        check(store, bind_value(statement, (int)i + 1, &values[i]));
    if (!store->failed)
        check(store, sqlite3_step(statement));
    sqlite3_reset(statement);
}

static bool name_draft(struct store *store, struct error *err)
{
    if (draft_file_publish(&store->file, store->path, false))
        return true;
    if (errno != EEXIST)
        return fail_errno(err, "cannot create %s", store->name);
    if (!store->force)
        return refuse_to_replace(store->name, err);
    SCOPED(close_fd) int old_fd = -1;
    return claim_old_file(store, &old_fd, err) && (draft_file_publish(&store->file, store->path, true) ||
                                                   fail_errno(err, "cannot create %s", store->name));
}

/* SQLite names the journal after the file, and so has to open it anew. */
static void publish(struct store *store)
{
    close_database(store);
    store->published = name_draft(store, &store->failure);
    store->failed = !store->published;
    if (store->failed)
        return;

    /* What a killed run left under this name would be rolled back into the new file. */
    SCOPED(free_memory) char *journal = text_format("%s-journal", store->path);
    unlink(journal);
    if (open_database(store))
        execute(store, "PRAGMA cache_spill = OFF");
}

bool store_commit(struct store *store, bool last, struct error *err)
{
    if (check_still_ours(store) && store->database && !sqlite3_get_autocommit(store->database)) {
        sqlite3_busy_timeout(store->database, last ? LAST_COMMIT_PATIENCE_MS : 0);
        int status = sqlite3_exec(store->database, "COMMIT", NULL, NULL, NULL);
        if (status == SQLITE_BUSY && !last)
            return true;
        if (check(store, status) && !store->published)
            publish(store);
    }
    if (!store->failed && !last)
        return true;
    close_database(store); /* after a failure, rolls back and lets readers in */
    draft_file_close(&store->file);
    if (store->failed)
        *err = store->failure;
    return !store->failed;
}
