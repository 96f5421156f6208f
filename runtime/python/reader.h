/* Reads an interpreter's memory. What it finds is untrusted, and may be half written. */
#pragma once

#include "runtime/python/layout.h"
#include "target/process.h"

struct python_reader {
    const struct python_runtime *runtime;
    /* Sets `is_read` in each piece. Faults no untouched page in, but those of the interpreter's file. */
    void (*read)(const struct python_reader *reader, struct memory_piece *pieces, size_t count);
    void *source;
    pid_t pid, tid;
};

/* Reads through the target. `tid` is any live thread. Keeps `target` and `runtime`. */
struct python_reader python_reader_for(struct target *target, pid_t pid, pid_t tid,
                                       const struct python_runtime *runtime);

/* Whether all `size` bytes could be read. */
bool python_read(const struct python_reader *reader, uint64_t address, void *buffer, size_t size);
/* The word at `base` + `offset`. 0 if it cannot be read or `base` is 0, so that calls can be chained. */
uint64_t python_read_word(const struct python_reader *reader, uint64_t base, int64_t offset);

/* A word of a structure that has been read; 0 beyond it. */
static inline uint64_t word_in(struct bytes structure, uint64_t offset)
{
    return bytes_number_at(structure, offset, sizeof(uint64_t));
}
