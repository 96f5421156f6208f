/* Reads machine code, from a file or a process, and simulates what it does to sp and fp. The analyses in this
 * folder build on that, for code without unwind tables. They expect the return address on the stack, just
 * below the CFA. */
#pragma once

#include "arch/code_patterns.h"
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
struct nearby_code code_read_nearby(const struct code *code, uint64_t address);

/* A place in a function: where a thread was interrupted, or where a call will return. */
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

/* In a standard frame, fp points to a record of the caller's fp and the return address. */
enum { FRAME_RECORD_BYTES = 2 * WORD_BYTES };
#define FRAME_POINTER_LAYOUT ((struct frame_layout){REGISTER_FP, FRAME_RECORD_BYTES, FRAME_RECORD_BYTES})

/* An address, as an offset from the value that sp or fp had where the analysis began. */
struct relative {
    enum { UNKNOWN_VALUE, FROM_FIRST_SP, FROM_FIRST_FP } origin;
    int64_t offset;
};

/* What the simulation knows at one instruction. */
struct stack_state {
    struct relative sp, fp;
    struct relative probe_limit; /* where a loop that touches each page of a large frame will leave sp */
    struct relative fp_slot;     /* where fp was pushed; unknown before that, and after its pop */
    struct relative fp_pushed;   /* the value in that slot */
};

#define FIRST_STACK_STATE ((struct stack_state){.sp = {FROM_FIRST_SP, 0}, .fp = {FROM_FIRST_FP, 0}})

static inline bool relative_equal(struct relative a, struct relative b)
{
    return a.origin == b.origin && (a.origin == UNKNOWN_VALUE || a.offset == b.offset);
}

/* Runs the instruction at `address` on `state`. A loop that probes the stack is run to its end, and comes
 * back as one instruction without effect. */
struct instruction code_step(struct code *code, uint64_t address, struct stack_state *state);
