#include "cli/destination.h"

#include "base/compat.h"
#include "base/draft_file.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40 };

static bool refuse(const struct destination *destination, struct error *err)
{
    return fail_errno(err, "cannot write %s", destination->name);
}

/* Opening these anew would truncate a file that the shell appends to, and fails for a socket. */
static int descriptor_named(const char *path)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (!text_starts_with(path, "/dev/fd/") && !text_starts_with(path, "/proc/self/fd/"))
        return -1;
    char *end;
    long fd = strtol(path_base_name(path), &end, 10);
    return end == path_base_name(path) || *end || fd > INT_MAX ? -1 : (int)fd;
}

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *typed)
{
    char *path = text_copy(typed), target[PATH_MAX];
    for (int i = 0; i < MAX_LINKS && descriptor_named(path) < 0; i++) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            break;
        target[length] = '\0';
        SCOPED(free_memory) char *link = path;
        path = target[0] == '/' ? text_copy(target) : path_beside(link, target);
    }
    return path;
}

static bool check_descriptor(struct destination *destination, struct error *err)
{
    if (destination->fd == STDOUT_FILENO)
        destination->name = "to standard output";
    if (destination->fd == STDERR_FILENO)
        destination->name = "to standard error";
    destination->stream = true;
    int flags = fcntl(destination->fd, F_GETFL);
    errno = EBADF;
    return (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY) || refuse(destination, err);
}

/* Really creates a file: access() would not notice /proc, or a disk that has no inodes left. */
static bool can_create(const char *path)
{
    SCOPED(draft_file_close) struct draft_file draft = NO_DRAFT_FILE;
    return draft_file_create(&draft, path);
}

bool destination_check(struct destination *destination, const char *typed, struct error *err)
{
    SCOPED(free_memory) char *followed = follow_links(typed);
    *destination = (struct destination){.name = typed, .fd = descriptor_named(followed)};
    if (destination->fd >= 0)
        return check_descriptor(destination, err);
    struct stat status;
    /* By the typed name, so that the kernel's rules for links in shared folders apply. */
    bool exists = stat(typed, &status) == 0;
    if (!exists && (errno != ENOENT || !can_create(followed)))
        return refuse(destination, err);
    if (exists && (S_ISDIR(status.st_mode) || S_ISSOCK(status.st_mode))) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENXIO;
        return refuse(destination, err);
    }
    if (exists && eaccess(typed, W_OK) < 0)
        return refuse(destination, err);
    destination->stream = exists && !S_ISREG(status.st_mode);
    if (destination->stream) {
        destination->path = text_copy(typed);
        return true;
    }
    SCOPED(free_memory) char *folder = path_beside(followed, ".");
    SCOPED(free_memory) char *real_folder = realpath(folder, NULL);
    destination->path = text_format("%s/%s", real_folder ?: folder, path_base_name(followed));
    return true;
}

void destination_release(struct destination *destination)
{
    free(TAKE(destination->path));
}

bool destination_is_terminal(const struct destination *destination)
{
    if (destination->fd >= 0)
        return isatty(destination->fd);
    struct stat status;
    if (stat(destination->path, &status) < 0 || !S_ISCHR(status.st_mode))
        return false;
    SCOPED(close_fd) int fd = open(destination->path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return isatty(fd);
}

/* Closes `out`, which may be NULL with errno set. */
static bool render_and_close(const struct destination *destination, FILE *out, renderer *render,
                             void *context, struct error *err)
{
    if (!out)
        return refuse(destination, err);
    bool rendered = render(out, context, err), lost = ferror(out);
    int cause = errno ?: EIO;
    if (fclose(out) != 0)
        return refuse(destination, err);
    errno = cause;
    return lost ? refuse(destination, err) : rendered;
}

static bool write_stream(const struct destination *destination, renderer *render, void *context,
                         struct error *err)
{
    int fd = destination->path ? open(destination->path, O_WRONLY | O_NOCTTY | O_CLOEXEC)
                               : fcntl(destination->fd, F_DUPFD_CLOEXEC, 0);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    return render_and_close(destination, out, render, context, err) || err->code == EPIPE;
}

/* For a file that cannot be renamed over. All is rendered, and its room reserved, before a byte changes. */
static bool write_in_place(const struct destination *destination, renderer *render, void *context,
                           struct error *err)
{
    SCOPED(free_memory) char *bytes = NULL;
    size_t size;
    if (!render_and_close(destination, open_memstream(&bytes, &size), render, context, err))
        return false;
    SCOPED(close_file) FILE *file = fopen(destination->path, "r+e");
    struct stat old;
    if (!file || fstat(fileno(file), &old) < 0)
        return refuse(destination, err);
    if (size > 0 && (errno = posix_fallocate(fileno(file), 0, (off_t)size)) != 0) {
        refuse(destination, err);
        /* The attempt may have made it longer. */
        return ftruncate(fileno(file), old.st_size) < 0 && refuse(destination, err);
    }
    return (fwrite(bytes, 1, size, file) == size && fflush(file) == 0 &&
            ftruncate(fileno(file), (off_t)size) == 0) ||
           refuse(destination, err);
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool write_file(const struct destination *destination, renderer *render, void *context,
                       struct error *err)
{
    struct stat old;
    bool exists = stat(destination->path, &old) == 0;
    SCOPED(draft_file_close) struct draft_file draft = NO_DRAFT_FILE;
    if (!draft_file_create(&draft, destination->path))
        return exists ? write_in_place(destination, render, context, err) : refuse(destination, err);
    int fd = draft.fd;
    bool in_place = exists && (old.st_nlink > 1 || fchown(fd, old.st_uid, old.st_gid) < 0);
    fchmod(fd, exists ? old.st_mode & ACCESSPERMS : new_file_mode());
    if (!in_place && render_and_close(destination, fdopen(dup(fd), "w"), render, context, err)) {
        /* A full network disk may say so only now. */
        if ((!exists || fdatasync(fd) == 0) && draft_file_publish(&draft, destination->path, true))
            return true;
        in_place = errno == EBUSY; /* a file that is mounted into a container */
        refuse(destination, err);
    }
    draft_file_close(&draft);
    return in_place && write_in_place(destination, render, context, err);
}

bool destination_write(const struct destination *destination, renderer *render, void *context,
                       struct error *err)
{
    if (destination->stream)
        return write_stream(destination, render, context, err);
    /* Ctrl-C is held back until the file is written, so that it cannot leave half of one. */
    sigset_t endings, before;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, &before);
    bool written = write_file(destination, render, context, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return written;
}
