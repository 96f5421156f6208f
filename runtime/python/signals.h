/* The handlers of the signal module. */
#pragma once

#include "runtime/python/reader.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* Sets of signals, as in /proc. */
struct python_handlers {
    uint64_t native;  /* these run no Python code */
    uint64_t raising; /* these do no more than raise KeyboardInterrupt */
};

/* Both are empty where nothing is known. `interpreter` is the main one. May read all of the interpreter's
 * static data. */
struct python_handlers python_handlers_read(const struct python_reader *reader, uint64_t interpreter);
