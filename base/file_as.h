/* Opening a file whose path another user chose, without lending that user root's rights. */
#pragma once

#include <sys/types.h>

enum { USER_NOBODY = 65534 };

/* As file_open_regular(). If we are root, only the rights of `user`, and of no group, apply to `path`;
 * (uid_t)-1 stands for nobody. */
int file_open_as(uid_t user, int root_fd, const char *path);

/* What `user`, whose root folder is `root_fd`, counts as among our files: a container's root is nobody. */
uid_t file_user_outside(int root_fd, uid_t user);
