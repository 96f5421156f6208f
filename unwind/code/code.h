/* Machine code, in a file or a process, read a window at a time. */
#pragma once

#include "arch/instruction.h"

enum { CODE_WINDOW_BYTES = 1024 };

struct code {
    /* Copies up to `size` bytes, and returns how many. */
    size_t (*read)(const void *source, uint64_t address, void *buffer, size_t size);
    const void *source;
    uint64_t window_address;
    size_t window_size;
    unsigned char window[CODE_WINDOW_BYTES];
};

/* A reader whose source is a struct elf_file. */
size_t code_read_file(const void *file, uint64_t address, void *buffer, size_t size);

struct instruction code_decode(struct code *code, uint64_t address);
struct surroundings code_surroundings(const struct code *code, uint64_t address);

/* A place in a function: where a thread stands, or where a call will return. */
struct code_position {
    uint64_t pc;
    bool is_return;
};

/* How to find the caller. The frame's address (CFA) is sp as it was before the call. */
struct frame_layout {
    unsigned base;    /* REGISTER_SP or REGISTER_FP */
    int64_t offset;   /* CFA - base */
    int64_t fp_saved; /* CFA - where the caller's fp is kept; 0 if it is still in its register */
};

#define FRAME_POINTER_LAYOUT ((struct frame_layout){REGISTER_FP, 2 * WORD_BYTES, 2 * WORD_BYTES})

/* A value, as a distance from what sp or fp held where an analysis began. */
struct relative {
    enum { UNKNOWN_VALUE, FROM_FIRST_SP, FROM_FIRST_FP } origin;
    int64_t offset;
};

struct stack_state {
    struct relative sp, fp, probe_limit;
    struct relative fp_slot; /* where fp was pushed, until it is popped again */
    struct relative fp_pushed;
};

#define FIRST_STACK_STATE ((struct stack_state){.sp = {FROM_FIRST_SP, 0}, .fp = {FROM_FIRST_FP, 0}})

static inline bool relative_equal(struct relative a, struct relative b)
{
    return a.origin == b.origin && (a.origin == UNKNOWN_VALUE || a.offset == b.offset);
}

/* Runs the instruction at `address` on `state`. A loop that probes the stack is run to its end, and comes
 * back as one instruction without effect. */
struct instruction code_step(struct code *code, uint64_t address, struct stack_state *state);
