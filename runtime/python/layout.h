/* The layout of CPython's structures in each version that we can read. */
#pragma once

#include "base/bytes.h"

enum { OLDEST_PYTHON_MINOR = 8, NEWEST_PYTHON_MINOR = 14 };

/* Plain data. Published offsets are the target's word, so none may index a buffer unchecked. */
struct python_layout {
    uint8_t minor; /* of Python 3; 0 where there is no layout */
    bool is_free_threaded;
#define OFFSET(name, ...) uint32_t name;
#define PUBLISHED(...)
#include "runtime/python/offsets.def"
#undef OFFSET
#undef PUBLISHED
};

/* One process's interpreter. */
struct python_runtime {
    uint64_t address, size;        /* of _PyRuntime */
    uint64_t file_start, file_end; /* of all segments of the interpreter's file */
    struct python_layout layout;
};

/* Static objects lie there, on pages that the process may never have touched, or not since a fork. Those
 * pages are read like any other part of a module. */
static inline bool python_is_in_file(const struct python_runtime *runtime, uint64_t address, size_t size)
{
    return address >= runtime->file_start && address < runtime->file_end &&
           size <= runtime->file_end - address;
}

/* `runtime` has the first bytes of _PyRuntime, as its file does. False for a version that we cannot read. */
bool python_layout_find(unsigned minor, struct bytes runtime, struct python_layout *layout);
