/* Opening files whose paths a target controls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Opens `path` for reading, only if it is a regular file: a device or a FIFO is never opened.
 * With a directory as `root_fd`, the path and its links resolve as if that were "/" and cannot leave it.
 * With AT_FDCWD they resolve as usual, links in /proc too. Returns -1 and sets errno on failure. */
int file_open_regular(int root_fd, const char *path);

/* Everything that `fd` has left to read, followed by a zero byte; the caller frees it. `size` may be NULL.
 * NULL with errno on failure, EFBIG beyond `limit` bytes. */
char *file_read_all(int fd, size_t limit, size_t *size);

/* Gives the size, the time of the last write and the number of links from the kernel's cache, since the
 * server of a network file system may be dead. */
bool file_cached_status(int fd, struct stat *status);

enum file_change { FILE_UNCHANGED, FILE_TOUCHED, FILE_RESIZED };

/* By file_cached_status(). Loading a library refreshes that cache. */
enum file_change file_change_since(int fd, const struct stat *then);

/* There, a write goes to a copy that keeps the inode, while processes that have mapped the file keep the
 * original. */
bool file_is_on_overlay(int fd, const struct stat *status);

/* Leaves the process with /dev/null as its standard streams and `kept_fds`, and nothing else open. */
void close_all_but(const int *kept_fds, size_t kept_count, bool keeps_stderr);

enum { USER_NOBODY = 65534 };

/* As file_open_regular(), for a path that another user chose. If we are root, only the rights of `user`, and
 * of no group, apply to `path`; (uid_t)-1 stands for nobody. */
int file_open_as(uid_t user, int root_fd, const char *path);

/* Whose rights to use for our own files, on behalf of `user` with the root folder `root_fd`. The root user of
 * a container gets those of nobody. */
uid_t file_user_outside(int root_fd, uid_t user);
