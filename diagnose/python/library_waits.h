/* The functions of Python's standard library that wait. Pure. */
#pragma once

#include "diagnose/classify_wait.h"

/* The innermost frames are enough: the library's own calls go no deeper. */
enum { LIBRARY_DEPTH = 8 };

/* What a stack's frames have shown so far. Zeroed at first. */
struct library_wait {
    const char *call;       /* the outermost that waits, as "Queue.get"; or NULL */
    enum wait_kind purpose; /* what that call waits for */
    enum wait_kind
        lock_purpose; /* what a lock stands for if the innermost frame blocks on it; or WAIT_NONE */
    unsigned depth;
};

/* Takes in Python frames, innermost first, until it returns false. `function` may be qualified, and ends at a
 * blank. */
bool library_wait_add(struct library_wait *wait, const char *file, const char *function);

/* Whether it is that function of importlib. */
bool is_import_function(const char *file, const char *function, const char *name);
/* Whether `function` has that name, whatever its class. */
bool python_function_is(const char *function, const char *name);
