#include "base/file.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* For kernels before 5.6, and sandboxes, which lack openat2: no link and no ".." is followed at all. */
static int locate_without_links(int root_fd, const char *path)
{
    SCOPED(free_memory) char *copy = duplicate(path, strlen(path) + 1);
    SCOPED(close_fd) int at = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    char *rest;
    for (char *name = strtok_r(copy, "/", &rest); name && at >= 0; name = strtok_r(NULL, "/", &rest)) {
        SCOPED(close_fd) int parent = take_fd(&at);
        errno = EXDEV;
        if (strcmp(name, "..") != 0)
            at = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return take_fd(&at);
}

static int locate(int root_fd, const char *path)
{
    if (root_fd == AT_FDCWD)
        return open(path, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    bool unavailable = fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN);
    return unavailable ? locate_without_links(root_fd, path) : fd;
}

int file_open_regular(int root_fd, const char *path)
{
    SCOPED(close_fd) int place = locate(root_fd, path);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    char link[48];
    snprintf(link, sizeof link, "/proc/self/fd/%d", place);
    /* Without O_NONBLOCK, a lease that the target holds would make this wait. */
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

char *file_read_all(int fd, size_t limit, size_t *size)
{
    size_t used = 0, capacity = 4096;
    SCOPED(free_memory) char *bytes = reallocate(NULL, capacity, 1);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(fd, bytes + used, capacity - used - 1))) != 0;) {
        if (got < 0)
            return NULL;
        used += (size_t)got;
        if (used > limit) {
            errno = EFBIG;
            return NULL;
        }
        if (capacity - used < 2048)
            bytes = reallocate(bytes, capacity *= 2, 1);
    }
    bytes[used] = '\0';
    if (size)
        *size = used;
    return TAKE(bytes);
}

bool file_cached_status(int fd, struct stat *status)
{
    struct statx cached;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME | STATX_NLINK, &cached) !=
        0)
        return fstat(fd, status) == 0; /* older seccomp profiles refuse statx */
    *status = (struct stat){.st_size = (off_t)cached.stx_size,
                            .st_nlink = cached.stx_nlink,
                            .st_mtim = {cached.stx_mtime.tv_sec, cached.stx_mtime.tv_nsec}};
    return true;
}

enum file_change file_change_since(int fd, const struct stat *then)
{
    struct stat now;
    if (!file_cached_status(fd, &now))
        return FILE_UNCHANGED;
    if (now.st_size != then->st_size)
        return FILE_RESIZED;
    return timespec_to_ns(now.st_mtim) == timespec_to_ns(then->st_mtim) ? FILE_UNCHANGED : FILE_TOUCHED;
}

bool file_is_on_overlay(int fd, const struct stat *status)
{
    struct statfs system;
    return major(status->st_dev) == 0 && fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool is_among(int fd, const int *fds, size_t count)
{
    while (count > 0 && fds[count - 1] != fd)
        count--;
    return count > 0;
}

void close_all_but(const int *kept_fds, size_t kept_count, bool keeps_stderr)
{
    /* First, so that there is a descriptor for the listing even at the limit. */
    close(STDIN_FILENO);
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && !is_among(fd, kept_fds, kept_count) && fd != dirfd(folder) &&
            !(keeps_stderr && fd == STDERR_FILENO))
            close(fd);
    }
    close_folder(&folder);
    for (int fd = 0; fd >= 0 && fd < (keeps_stderr ? STDOUT_FILENO : STDERR_FILENO);)
        fd = open("/dev/null", O_RDWR);
}

struct rights {
    gid_t *groups;
    int group_count, dumpable;
};

/* The C library's setgroups() would change every thread. */
static bool set_thread_groups(int count, const gid_t *groups)
{
    return syscall(SYS_setgroups, count, groups) == 0;
}

/* setfsuid() reports no failure, so the result is checked by a second call with an invalid id, which only
 * returns the current one. */
static bool lower_rights(struct rights *saved, uid_t user)
{
    int count = MAX(getgroups(0, NULL), 0);
    saved->groups = allocate((size_t)count, sizeof(gid_t));
    saved->group_count = getgroups(count, saved->groups);
    saved->dumpable = prctl(PR_GET_DUMPABLE);
    setfsgid(USER_NOBODY);
    setfsuid(user);
    return (saved->group_count == 0 || set_thread_groups(0, NULL)) && setfsgid((gid_t)-1) == USER_NOBODY &&
           (uid_t)setfsuid((uid_t)-1) == user;
}

static void restore_rights(struct rights *saved)
{
    int cause = errno;
    setfsuid(geteuid());
    setfsgid(getegid());
    if (saved->group_count > 0)
        set_thread_groups(saved->group_count, saved->groups);
    prctl(PR_SET_DUMPABLE, saved->dumpable); /* a change of ids clears it */
    free(saved->groups);
    errno = cause;
}

int file_open_as(uid_t user, int root_fd, const char *path)
{
    if (geteuid() != 0 || user == 0)
        return file_open_regular(root_fd, path);
    SCOPED(restore_rights) struct rights saved = {0};
    if (lower_rights(&saved, user == (uid_t)-1 ? USER_NOBODY : user))
        return file_open_regular(root_fd, path);
    errno = EACCES;
    return -1;
}

uid_t file_user_outside(int root_fd, uid_t user)
{
    struct stat theirs, ours;
    bool same_root = fstat(root_fd, &theirs) == 0 && stat("/", &ours) == 0 && theirs.st_dev == ours.st_dev &&
                     theirs.st_ino == ours.st_ino;
    return user == 0 && !same_root ? USER_NOBODY : user;
}
