#include "cli/watch/watch_file.h"

#include "base/clock.h"

bool file_identify(const char *path, struct file_identity *identity)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return false;
    *identity = (struct file_identity){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                       timespec_to_ns(status.st_mtim)};
    return true;
}

bool watch_file_is_intact(const struct watch_file *file)
{
    const struct file_identity *then = &file->identity;
    struct file_identity now;
    return file_identify(file->path, &now) && now.device == then->device && now.inode == then->inode &&
           now.size == then->size && now.modified_ns == then->modified_ns;
}
