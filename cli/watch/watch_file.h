/* A file that watch has written. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct watch_file {
    char *path;
    const char *trigger;        /* or "span" */
    uint64_t from_ns, until_ns; /* Unix time */
    /* These tell it from whatever has that path later. */
    struct file_identity {
        dev_t device;
        ino_t inode;
        uint64_t size, modified_ns;
    } identity;
};

/* Of the path itself, where that is a link. False if there is nothing. */
bool file_identify(const char *path, struct file_identity *identity);
/* Whether it is still there, as it was written. */
bool watch_file_is_intact(const struct watch_file *file);
