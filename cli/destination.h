/* A place that the user named for a result: a file, a FIFO, a device or an open descriptor. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct destination {
    const char *name; /* for messages */
    char *path;       /* with its links followed; NULL for a descriptor */
    int fd;           /* for "-", /dev/stdout and /dev/fd/N; otherwise -1 */
    bool stream;      /* not a regular file, so it is written to rather than replaced */
};

/* Checks that `typed` can be written, and leaves what is there alone. Keeps `typed`.
 * Release it also after a failure. */
bool destination_check(struct destination *destination, const char *typed, struct error *err);
void destination_release(struct destination *destination);

bool destination_is_terminal(const struct destination *destination);

/* Leaves write errors in `out`. May be called again after a failure. */
typedef bool renderer(FILE *out, void *context, struct error *err);

/* A file is replaced whole or not at all, and keeps its mode and owner. A closed pipe is no failure. */
bool destination_write(const struct destination *destination, renderer *render, void *context,
                       struct error *err);
