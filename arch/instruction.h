/* Decodes as much of an instruction as a stack walk needs. */
#pragma once

#include "base/bytes.h"
#include "machine.h"

enum { NO_REGISTER = -1 };

/* What an instruction does to whole registers, to words in memory and to the flow of control. Its memory is
 * the word at `base` + `amount`. An operand that is NO_REGISTER stands for a value or place that is not
 * known. Rare ways to write a register that holds no address count as EFFECT_NONE. */
enum effect {
    EFFECT_INVALID,
    EFFECT_NONE,
    EFFECT_PADDING,
    EFFECT_ASSIGN,   /* reg = source + amount */
    EFFECT_LOAD,     /* reg = memory */
    EFFECT_STORE,    /* memory = reg */
    EFFECT_PUSH,     /* of reg, or else of memory */
    EFFECT_POP,      /* likewise */
    EFFECT_EXCHANGE, /* of reg and source */
    EFFECT_COMPARE,  /* likewise */
    EFFECT_LEAVE,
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
    int reg, source, base; /* by DWARF number. `base` is that of any operand in memory */
    int64_t amount;
    uint64_t target;
};

static inline bool ends_flow(enum effect effect)
{
    return effect == EFFECT_INVALID || effect >= EFFECT_JUMP;
}

static inline bool transfers_control(enum effect effect)
{
    return effect == EFFECT_INVALID || effect >= EFFECT_CALL;
}

/* Whether it gives sp a value that is at no fixed distance from sp or fp. */
static inline bool replaces_sp(const struct instruction *instruction)
{
    enum effect effect = instruction->effect;
    if (effect == EFFECT_EXCHANGE)
        return instruction->reg == REGISTER_SP || instruction->source == REGISTER_SP;
    bool is_offset = instruction->source == REGISTER_SP || instruction->source == REGISTER_FP;
    return instruction->reg == REGISTER_SP &&
           (effect == EFFECT_LOAD || effect == EFFECT_POP || (effect == EFFECT_ASSIGN && !is_offset));
}

/* `code` begins at `address`. What is invalid has size 1. */
struct instruction arch_decode(struct bytes code, uint64_t address);
/* The variable that the instruction reads, writes or takes the address of, by its distance from the pc; or 0.
 */
uint64_t arch_variable_address(struct bytes code, uint64_t address);

/* The bytes on both sides of a pc; zero where there is no code. */
enum { NEARBY_BYTES = 32 };
struct nearby_code {
    unsigned char bytes[2 * NEARBY_BYTES];
};

/* Whether the instruction that ends at the pc can be a call. */
bool arch_follows_call(const struct nearby_code *around);
/* Whether the computed jump at the pc is made as compilers make a switch. */
bool arch_jumps_through_table(const struct nearby_code *around);
