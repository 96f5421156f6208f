#include "base/file_as.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#include <stdbool.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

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
