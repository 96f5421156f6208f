/* Decodes as much of an instruction as a stack walk needs. */
#pragma once

#include "base/bytes.h"
#include "machine.h"

/* What an instruction does to the stack and to the flow of control. */
enum effect {
    EFFECT_INVALID,
    EFFECT_NONE,
    EFFECT_PADDING,
    EFFECT_MOVE_SP, /* sp += amount */
    EFFECT_PUSH_FP,
    EFFECT_POP_FP,
    EFFECT_FP_FROM_SP,      /* fp = sp + amount */
    EFFECT_SP_FROM_FP,      /* sp = fp + amount */
    EFFECT_STORE_FP,        /* at sp + amount */
    EFFECT_LOAD_FP_FROM_FP, /* fp = *fp */
    EFFECT_LEAVE,
    EFFECT_SP_UNKNOWN,
    /* A large frame is touched page by page, in a loop that runs until sp meets a limit. */
    EFFECT_LIMIT_FROM_SP, /* limit = sp + amount */
    EFFECT_MOVE_LIMIT,    /* limit += amount */
    EFFECT_COMPARE_LIMIT,
    EFFECT_CALL,   /* to `target`, or 0 if computed */
    EFFECT_BRANCH, /* to `target`, or on to the next */
    /* None of the rest goes on to the next instruction. */
    EFFECT_JUMP,
    EFFECT_COMPUTED_JUMP, /* a switch, or a tail call */
    EFFECT_LINKED_JUMP,   /* through a slot that the dynamic linker fills, `amount` bytes past its end */
    EFFECT_RETURN,
    EFFECT_HALT,
};

struct instruction {
    enum effect effect;
    unsigned size;
    int64_t amount;
    uint64_t target;
};

static inline bool ends_flow(enum effect effect)
{
    return effect == EFFECT_INVALID || effect >= EFFECT_JUMP;
}

/* `code` begins at `address`. What is invalid has size 1. */
struct instruction arch_decode(struct bytes code, uint64_t address);

/* The bytes on both sides of a pc; zero where there is no code. */
enum { NEARBY_BYTES = 32 };
struct nearby_code {
    unsigned char bytes[2 * NEARBY_BYTES];
};

/* Whether the instruction that ends at the pc can be a call. */
bool arch_follows_call(const struct nearby_code *around);
/* Whether the computed jump at the pc is made as compilers make a switch. */
bool arch_jumps_through_table(const struct nearby_code *around);
