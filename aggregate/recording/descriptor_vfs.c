#include "aggregate/recording/descriptor_vfs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct descriptor_file {
    sqlite3_file base;
    int fd;
};

static int fd_of(sqlite3_file *file)
{
    return ((struct descriptor_file *)file)->fd;
}

static int read_bytes(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    ssize_t got = pread(fd_of(file), bytes, (size_t)size, offset);
    if (got < 0)
        return SQLITE_IOERR_READ;
    memset((char *)bytes + got, 0, (size_t)(size - got));
    return got == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_bytes(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    for (ssize_t done = 0, written; done < size; done += written) {
        written = pwrite(fd_of(file), (const char *)bytes + done, (size_t)(size - done), offset + done);
        if (written <= 0)
            return errno == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    }
    return SQLITE_OK;
}

static int set_size(sqlite3_file *file, sqlite3_int64 size)
{
    return ftruncate(fd_of(file), size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

static int get_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(fd_of(file), &status) < 0)
        return SQLITE_IOERR_FSTAT;
    *size = status.st_size;
    return SQLITE_OK;
}

/* 0 is SQLITE_OK for xClose, and "nothing special" for the sector size and the device's properties. */
static int give_zero(sqlite3_file *file)
{
    (void)file;
    return 0;
}

static int skip(sqlite3_file *file, int level)
{
    (void)file, (void)level;
    return SQLITE_OK;
}

static int is_reserved(sqlite3_file *file, int *reserved)
{
    (void)file;
    *reserved = 0;
    return SQLITE_OK;
}

static int control(sqlite3_file *file, int operation, void *argument)
{
    (void)file, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

/* The database's name is the descriptor's number. */
static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *given_flags)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = give_zero,
        .xRead = read_bytes,
        .xWrite = write_bytes,
        .xTruncate = set_size,
        .xSync = skip,
        .xFileSize = get_size,
        .xLock = skip,
        .xUnlock = skip,
        .xCheckReservedLock = is_reserved,
        .xFileControl = control,
        .xSectorSize = give_zero,
        .xDeviceCharacteristics = give_zero,
    };
    (void)vfs;
    file->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return SQLITE_CANTOPEN;
    *(struct descriptor_file *)file = (struct descriptor_file){{&methods}, (int)strtol(name, NULL, 10)};
    if (given_flags)
        *given_flags = flags;
    return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *full_name)
{
    (void)vfs;
    snprintf(full_name, (size_t)size, "%s", name);
    return SQLITE_OK;
}

static int find_no_journal(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

int database_open_descriptor(int fd, sqlite3 **database)
{
    static sqlite3_vfs vfs;
    if (!vfs.zName) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "descriptor";
        vfs.szOsFile = sizeof(struct descriptor_file);
        vfs.xOpen = open_file;
        vfs.xFullPathname = keep_name;
        vfs.xAccess = find_no_journal;
        sqlite3_vfs_register(&vfs, 0);
    }
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return sqlite3_open_v2(name, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs.zName);
}
