/* A core is read at random places, which a compressed file or a pipe does not allow. */
#pragma once

#include "base/error.h"

/* A descriptor of the plain contents of `fd`, or -1. That is the file itself if it can be. Otherwise it is a
 * sparse temporary file without a name, into which only something that begins like ELF is copied whole. A
 * stream that ends early gives what it has. */
int core_unpack(int fd, const char *name, struct error *err);
