/* Code objects: a function's name, file and lines. The interpreter frees them and uses their addresses again.
 */
#pragma once

#include "base/scope.h"
#include "runtime/python/objects.h"

#include <stdatomic.h>

enum { CODE_IDENTITY_WORDS = 8 };
enum code_part { CODE_NAME, CODE_FILE, CODE_LINES, CODE_PART_COUNT };

/* A copy. Any thread may hold a counted reference. */
struct python_code {
    atomic_size_t references;
    uint64_t address;
    uint64_t identity[CODE_IDENTITY_WORDS]; /* those of its fields that never change */
    struct python_data parts[CODE_PART_COUNT];
    uint8_t minor;
    uint32_t first_line;
    uint64_t size;            /* of its bytecode, in bytes */
    uint64_t first_traceable; /* a frame that has not got this far is still being set up */
    uint64_t local_names;     /* the address of a tuple */
    uint64_t note;            /* 0 at first; for one of its users */
};

/* NULL unless a sound code object is there. */
struct python_code *python_code_read(const struct python_reader *reader, uint64_t address);
struct python_code *python_code_ref(struct python_code *code);
/* Accepts NULL. */
void python_code_unref(struct python_code *code);
DEFINE_GUARD(unref_python_code, struct python_code, python_code_unref)

/* The line of the instruction at that offset in bytes, or 0 if it has none. */
uint32_t python_code_line(const struct python_code *code, uint64_t offset);

/* Copies of code objects, for one thread of ours. */
struct code_cache *code_cache_create(void);
void code_cache_destroy(struct code_cache *cache);

struct code_request {
    uint64_t address;
    struct python_code *code; /* the result: a reference, or NULL */
    uint64_t bytecode_copies; /* likewise: the array with each thread's own copy of the bytecode, or 0 */
};

/* Gives what is at those distinct addresses now, in two reads where all of it is cached. `owner` tells
 * address spaces apart. False if more than `most_new` were not cached; those beyond are NULL. */
bool code_cache_find(struct code_cache *cache, const struct python_reader *reader, uint64_t owner,
                     struct code_request *requests, size_t count, size_t most_new);
