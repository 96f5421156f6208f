/* The handlers of the signal module. */
#pragma once

#include "runtime/python/reader.h"

/* Whether SIGINT is known to do no more than raise KeyboardInterrupt. `interpreter` is the main one. May read
 * all of the interpreter's static data. */
bool python_has_default_sigint(const struct python_reader *reader, uint64_t interpreter);
