#include "base/draft_file.h"

#include "base/compat.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

static char *link_to(int fd)
{
    return text_format("/proc/self/fd/%d", fd);
}

static int create_nameless(const char *path)
{
    SCOPED(free_memory) char *folder = path_beside(path, ".");
    SCOPED(close_fd) int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    /* A nameless file is of no use without /proc, through which it is linked to its name. */
    SCOPED(free_memory) char *link = link_to(fd);
    return fd >= 0 && faccessat(AT_FDCWD, link, F_OK, AT_EACCESS) == 0 ? take_fd(&fd) : -1;
}

bool draft_file_create(struct draft_file *draft, const char *path)
{
    *draft = (struct draft_file){.fd = create_nameless(path)};
    if (draft->fd >= 0)
        return true;
    SCOPED(free_memory) char *hidden_path = path_beside(path, ".stakeout-XXXXXX");
    draft->fd = mkostemp(hidden_path, O_CLOEXEC);
    if (draft->fd >= 0)
        draft->hidden_path = TAKE(hidden_path);
    return draft->fd >= 0;
}

static bool give_name(int fd, const char *path)
{
    SCOPED(free_memory) char *link = link_to(fd);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Only rename() can replace a file, and that needs a name to start from. */
static bool give_hidden_name(struct draft_file *draft, const char *path)
{
    struct stat status;
    if (fstat(draft->fd, &status) < 0)
        return false;
    SCOPED(free_memory) char *name = text_format(".stakeout-%ju", (uintmax_t)status.st_ino);
    SCOPED(free_memory) char *hidden_path = path_beside(path, name);
    if (give_name(draft->fd, hidden_path))
        draft->hidden_path = TAKE(hidden_path);
    return draft->hidden_path;
}

static bool move(const char *from, const char *to, bool replace)
{
    if (replace)
        return rename(from, to) == 0;
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS does not support RENAME_NOREPLACE. */
    return errno != EEXIST && link(from, to) == 0 && unlink(from) == 0;
}

bool draft_file_publish(struct draft_file *draft, const char *path, bool replace)
{
    if (!draft->hidden_path) {
        if (give_name(draft->fd, path))
            return true;
        if (errno != EEXIST || !replace || !give_hidden_name(draft, path))
            return false;
    }
    if (!move(draft->hidden_path, path, replace))
        return false;
    free(TAKE(draft->hidden_path));
    return true;
}

void draft_file_close(struct draft_file *draft)
{
    int cause = errno;
    close_fd(&draft->fd);
    if (draft->hidden_path)
        unlink(draft->hidden_path);
    free(TAKE(draft->hidden_path));
    errno = cause;
}
