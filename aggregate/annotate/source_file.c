#include "aggregate/annotate/source_file.h"

#include "aggregate/annotate/source_encoding.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static const char *next_tail(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

/* The folder itself is opened with our rights, since the user named it. No path can leave it. */
static int open_under(uid_t user, const char *folder, const char *path)
{
    SCOPED(close_fd) int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -1 : file_open_as(user, root, path);
}

static int open_moved(uid_t user, const char *path, const struct source_search *search, char **found_at)
{
    int cause = ENOENT;
    for (const char *tail = path + strspn(path, "/"); tail; tail = next_tail(tail)) {
        for (size_t i = 0; i < search->dir_count; i++) {
            int fd = open_under(user, search->dirs[i], tail);
            cause = fd < 0 && errno == EACCES ? EACCES : cause;
            if (fd < 0)
                continue;
            *found_at =
                text_format("%s%s%s", search->dirs[i], text_ends_with(search->dirs[i], "/") ? "" : "/", tail);
            return fd;
        }
    }
    errno = cause;
    return -1;
}

char *source_file_locate(const struct profile *profile, uint32_t module, const char *path,
                         const struct source_search *search)
{
    char *found_at = NULL;
    int fd = open_moved(archive_user(profile->archive, module), path, search, &found_at);
    close_fd(&fd);
    return found_at;
}

static void read_from_disk(struct source_file *file, uid_t user, const char *path,
                           const struct source_search *search)
{
    SCOPED(close_fd) int fd = open_moved(user, path, search, &file->found_at);
    bool denied = fd < 0 && errno == EACCES;
    if (fd < 0) {
        file->found_at = text_copy(path);
        fd = file_open_as(user, AT_FDCWD, path);
    }
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        /* Empty files are not read: those of /proc report a size of 0, and would reveal our own process's
         * data. */
        errno = status.st_size > 0 ? EFBIG : ENODATA;
        if (status.st_size > 0 && status.st_size <= ARCHIVE_TEXT_LIMIT)
            file->text = file_read_all(fd, ARCHIVE_TEXT_LIMIT, &file->size);
        file->modified_s = status.st_mtime;
    }
    file->missing_errno = file->text ? 0 : errno;
    if (denied && fd < 0)
        file->missing_errno = EACCES;
}

/* Its text is as it was saved. */
static struct source_file read_bytes(const struct profile *profile, uint32_t module, const char *path,
                                     const struct source_search *search)
{
    struct source_file file = {0};
    const struct archive_source *kept = archive_find_source(profile->archive, path);
    if (kept && kept->text.size > 0)
        file =
            (struct source_file){packed_expand(&kept->text), kept->text.size, .modified_s = kept->modified_s};
    if (!file.text)
        read_from_disk(&file, archive_user(profile->archive, module), path, search);
    return file;
}

/* An editor or a checkout may have changed nothing but the encoding or the line ends since the build. */
static enum source_state compare_decoded(const struct source_stamp *stamp, const struct source_file *file)
{
    if (source_stamp_compare(stamp, file->text, file->size, file->modified_s) == SOURCE_SAME)
        return SOURCE_SAME;
    size_t size = file->size;
    SCOPED(free_memory) char *with_crlf = source_with_crlf(file->text, &size);
    return source_stamp_compare(stamp, with_crlf, size, file->modified_s);
}

struct source_file source_file_read(const struct profile *profile, uint32_t module, const char *path,
                                    const struct source_search *search)
{
    struct source_file file = read_bytes(profile, module, path, search);
    if (!file.text)
        return file;
    const struct archive_source *kept = archive_find_source(profile->archive, path);
    if (kept)
        file.state = source_stamp_compare(&kept->stamp, file.text, file.size, file.modified_s);
    SCOPED(free_memory) char *bytes = file.text;
    file.text = source_decode(bytes, &file.size, path);
    if (kept && file.state == SOURCE_CHANGED)
        file.state = compare_decoded(&kept->stamp, &file);
    return file;
}

void source_file_clear(struct source_file *file)
{
    free(file->text);
    free(file->found_at);
}

const char *source_file_warning(const struct source_file *file)
{
    if (file->state == SOURCE_CHANGED)
        return "has changed since the build";
    return file->state == SOURCE_NEWER ? "is newer than the build, and may have changed" : NULL;
}

void source_file_archive(struct profile *profile, uint32_t module, const char *path,
                         const struct source_search *search)
{
    const struct archive_source *kept = archive_find_source(profile->archive, path);
    if (kept && kept->text.size > 0)
        return;
    SCOPED(source_file_clear) struct source_file file = read_bytes(profile, module, path, search);
    if (!file.text)
        return;
    struct archive_source source = kept ? *kept : (struct archive_source){.path = path};
    source.text = packed_create(file.text, file.size);
    source.modified_s = file.modified_s;
    archive_add_source(profile->archive, source);
}
