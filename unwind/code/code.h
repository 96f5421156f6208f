/* Reads machine code, from a file or a process. The analyses in this folder build on that, for code without
 * unwind tables. */
#pragma once

#include "arch/code_patterns.h"
#include "arch/instruction.h"

enum { CODE_WINDOW_BYTES = 1024 };

/* Copies up to `size` bytes, and returns how many. */
typedef size_t code_reader(const void *source, uint64_t address, void *buffer, size_t size);

struct code {
    code_reader *read;
    const void *source;
    uint64_t decoded, most_decoded; /* instructions. Past the most, unless that is 0, all are invalid */
    uint64_t window_address;
    size_t window_size;
    unsigned char window[CODE_WINDOW_BYTES];
};

/* A reader whose source is a struct elf_file. */
size_t code_read_file(const void *file, uint64_t address, void *buffer, size_t size);

static inline bool code_is_over_limit(const struct code *code)
{
    return code->most_decoded && code->decoded > code->most_decoded;
}

struct instruction code_decode(struct code *code, uint64_t address);
struct nearby_code code_read_nearby(const struct code *code, uint64_t address);

/* A place in a function: where a thread was interrupted, or where a call will return. */
struct code_position {
    uint64_t pc;
    bool is_return;
};

struct code_range {
    uint64_t start, end;
};

/* Where the straight run of instructions that leads to `pc` begins: after the last jump, branch, call or
 * return, and not far back. `pc` itself if what comes before cannot be decoded. */
uint64_t code_block_start(struct code *code, uint64_t pc);
