/* Opening a file whose path another user chose, without lending that user root's rights. */
#pragma once

#include <sys/types.h>

enum { USER_NOBODY = 65534 };

/* As file_open_regular(). If we are root, only the rights of `user`, and of no group, apply to `path`;
 * (uid_t)-1 stands for nobody. */
int file_open_as(uid_t user, int root_fd, const char *path);

/* Whose rights to use for our own files, on behalf of `user` with the root folder `root_fd`. The root user of
 * a container gets those of nobody. */
uid_t file_user_outside(int root_fd, uid_t user);
