#include "aggregate/recording/store.h"

#include "aggregate/recording/schema.h"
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
    char *name;       /* as the user typed it */
    char *path;       /* absolute, and with no link among its folders */
    char *draft_path; /* until the first commit */
    bool force, failed;
    struct error failure;
    sqlite3 *database;
    struct statement *statements;
    size_t statement_count;
};

static bool check(struct store *store, int status)
{
    if (status == SQLITE_OK || status == SQLITE_DONE || store->failed)
        return !store->failed;
    int code = status == SQLITE_FULL ? ENOSPC : 0;
    if (status == SQLITE_IOERR || status == SQLITE_CANTOPEN)
        code = sqlite3_system_errno(store->database) ?: errno;
    const char *cause = status == SQLITE_BUSY ? "another program keeps it locked" : sqlite3_errstr(status);
    fail(&store->failure, "cannot write %s: %s", store->name, code ? strerror(code) : cause);
    store->failure.code = code;
    store->failed = true;
    if (!store->draft_path)
        fail_hint(&store->failure, "the recording holds the run up to that moment, and can be opened");
    return false;
}

static bool execute(struct store *store, const char *sql)
{
    return !store->failed && check(store, sqlite3_exec(store->database, sql, NULL, NULL, NULL));
}

/* A rollback journal rather than a write-ahead log: between commits the file is whole by itself, and may be
 * copied. Nothing is synced, which would stall the target's own disk twice a second. */
static bool open_database(struct store *store, const char *path)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
    return check(store, sqlite3_open_v2(path, &store->database, flags, NULL)) &&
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
    return store->force || refuse_to_replace(store->name, err);
}

static bool create_draft_file(struct store *store, struct error *err)
{
    SCOPED(free_memory) char *path = text_format("%s.XXXXXX", store->path);
    SCOPED(close_fd) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot create %s", store->name);
    store->draft_path = TAKE(path);
    return true;
}

static void discard_draft(struct store *store)
{
    if (store->draft_path)
        unlink(store->draft_path);
    free(TAKE(store->draft_path));
}

static void start_draft(struct store *store)
{
    /* Small pages keep a short recording small: each table takes at least one. */
    SCOPED(free_memory)
    char *setup = text_format("PRAGMA page_size = 1024; PRAGMA journal_mode = MEMORY; BEGIN;"
                              "PRAGMA application_id = %d; PRAGMA user_version = %d; %s",
                              RECORDING_APPLICATION_ID, RECORDING_VERSION, recording_schema);
    store->failed = !create_draft_file(store, &store->failure);
    if (!store->failed && open_database(store, store->draft_path))
        execute(store, setup);
}

/* The draft is made anew for the first row, so that a run that is killed before then leaves nothing. */
struct store *store_create(const char *path, bool force, struct error *err)
{
    struct store *store = NEW(struct store);
    store->name = text_copy(path);
    store->force = force;
    if (choose_path(store, err) && create_draft_file(store, err)) {
        discard_draft(store);
        return store;
    }
    store_destroy(store);
    return NULL;
}

void store_destroy(struct store *store)
{
    close_database(store);
    discard_draft(store);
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

static bool move_draft(const struct store *store)
{
    if (store->force)
        return rename(store->draft_path, store->path) == 0;
    if (renameat2(AT_FDCWD, store->draft_path, AT_FDCWD, store->path, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS does not know that flag. */
    return errno != EEXIST && link(store->draft_path, store->path) == 0 && unlink(store->draft_path) == 0;
}

/* SQLite names the journal after the file, and so has to open it anew. */
static void publish(struct store *store)
{
    close_database(store);
    if (!move_draft(store)) {
        store->failed = true;
        if (errno == EEXIST)
            refuse_to_replace(store->name, &store->failure);
        else
            fail_errno(&store->failure, "cannot create %s", store->name);
        return;
    }
    free(TAKE(store->draft_path));

    /* What a killed run left under this name would be rolled back into the new file. */
    SCOPED(free_memory) char *journal = text_format("%s-journal", store->path);
    unlink(journal);
    if (open_database(store, store->path))
        execute(store, "PRAGMA cache_spill = OFF");
}

bool store_commit(struct store *store, bool last, struct error *err)
{
    if (!store->failed && store->database && !sqlite3_get_autocommit(store->database)) {
        sqlite3_busy_timeout(store->database, last ? LAST_COMMIT_PATIENCE_MS : 0);
        int status = sqlite3_exec(store->database, "COMMIT", NULL, NULL, NULL);
        if (status == SQLITE_BUSY && !last)
            return true;
        if (check(store, status) && store->draft_path)
            publish(store);
    }
    if (!store->failed)
        return true;
    close_database(store); /* rolls back, and lets readers in */
    *err = store->failure;
    return false;
}
