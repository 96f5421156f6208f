/* Scope guards: `SCOPED(close_fd) int fd = open(...);` */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SCOPED(release) __attribute__((cleanup(release)))

/* Defines `name`, a guard that hands a non-null `type *` to `destroy`. */
#define DEFINE_GUARD(name, type, destroy)           \
    static inline void name(__typeof__(type) **ptr) \
    {                                               \
        if (*ptr)                                   \
            (void)destroy(*ptr);                    \
    }

/* Moves a pointer out of its guard. */
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline void free_memory(void *pointer)
{
    free(*(void **)pointer);
}

/* Keeps errno, which the caller of a failing function is about to read. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

DEFINE_GUARD(close_file, FILE, fclose)
DEFINE_GUARD(close_folder, DIR, closedir)
