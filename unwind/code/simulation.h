/* Runs machine code on symbols: each register, and each word that the code puts on the stack, is known in
 * terms of the registers and the memory where the run began. */
#pragma once

#include "unwind/code/code.h"

#include <string.h>

enum { MAX_LOADS = 2, MAX_STORED_WORDS = REGISTER_COUNT - 1 };

/* An origin is one of these, or a register's first value. */
enum {
    UNKNOWN_VALUE,
    CONSTANT, /* zero */
    MOVED_SP, /* what sp was after its last change by an amount that is not known, as in a realignment */
    FIRST_REGISTERS,
    FIRST_SP = FIRST_REGISTERS + REGISTER_SP,
    FIRST_FP = FIRST_REGISTERS + REGISTER_FP,
};

/* origin + offsets[0]. After each load, the word at that address plus the next offset. Other fields are 0. */
struct symbolic {
    uint16_t origin, loads;
    int32_t offsets[MAX_LOADS + 1];
};

struct symbolic symbolic_plus(struct symbolic value, int64_t amount);
/* The word that was at `address` where the run began. */
struct symbolic symbolic_load(struct symbolic address);
/* The inverse: where `value` was read. Unknown if it is not a word as it was in memory. */
struct symbolic symbolic_address(struct symbolic value);
/* a - b, if that is a constant. */
bool symbolic_distance(struct symbolic a, struct symbolic b, int64_t *distance);

static inline struct symbolic symbolic_register(unsigned number, int64_t offset)
{
    return symbolic_plus((struct symbolic){.origin = (uint16_t)(FIRST_REGISTERS + number)}, offset);
}

static inline bool symbolic_equal(struct symbolic a, struct symbolic b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* Whether it is `origin` plus offsets[0]. */
static inline bool symbolic_is_from(struct symbolic value, unsigned origin)
{
    return value.origin == origin && value.loads == 0;
}

/* Whether it was read from somewhere other than the stack. */
static inline bool is_from_other_memory(struct symbolic value)
{
    return value.loads > 0 && value.origin != FIRST_SP && value.origin != FIRST_FP;
}

struct stored_word {
    struct symbolic address, value;
};

/* What the simulation knows at one instruction. A call changes only the link register: code that relies on a
 * register after a call knows that its callee keeps it. */
struct stack_state {
    struct symbolic registers[REGISTER_COUNT];
    struct stored_word stored[MAX_STORED_WORDS]; /* the oldest first */
    size_t stored_count;
};

struct stack_state stack_state_first(void);
/* Forgets what a call has overwritten. */
void stack_state_pass_call(struct stack_state *state);
/* Where a return would go, once the frame has been released. `cfa` is the caller's sp. */
struct symbolic stack_state_return_address(const struct stack_state *state, struct symbolic cfa);
struct symbolic stack_state_read(const struct stack_state *state, struct symbolic address);
/* The first place on the stack where `value` was put and still is; else unknown. */
struct symbolic stack_state_find(const struct stack_state *state, struct symbolic value);
/* Makes unknown what differs from `other`. True if that was anything. */
bool stack_state_merge(struct stack_state *state, const struct stack_state *other);

/* Runs the instruction at `address` on `state`. A loop that probes the stack is run to its end, and comes
 * back as one instruction without effect. */
struct instruction code_step(struct code *code, uint64_t address, struct stack_state *state);

/* How to find the caller, in terms of the frame's own registers. */
struct frame_layout {
    struct symbolic cfa; /* the frame's address: sp as it was before the call */
    /* The caller's pc and PRESERVED_REGISTERS. Any other register that is unknown here keeps its value. */
    struct symbolic registers[REGISTER_COUNT];
};

/* In a standard frame, fp points to a record of the caller's fp and the return address. With a link register,
 * the caller's sp may be higher than this layout says. */
enum { FRAME_RECORD_BYTES = 2 * WORD_BYTES };
#define FRAME_POINTER_LAYOUT frame_layout_at(REGISTER_FP, FRAME_RECORD_BYTES, FRAME_RECORD_BYTES)

/* The CFA is `base` + `offset`. The caller's fp is `fp_saved` bytes below it, and the return address just
 * below it. For 0, fp is still in its register, as all others are, and the return address is where the call
 * has left it. */
struct frame_layout frame_layout_at(unsigned base, int64_t offset, int64_t fp_saved);
/* Whether the return address is on the stack, where a call leaves it. */
bool frame_layout_returns_as_called(const struct frame_layout *layout);
