#pragma once

#include <stdio.h>

/* A stream that compresses what it is given into `out`. Closing it ends the gzip file and leaves `out` open,
 * with any write error in it. */
__attribute__((returns_nonnull)) FILE *gzip_open(FILE *out);
