/* Decodes as much of an instruction as a stack walk needs. */
#pragma once

#include "base/bytes.h"
#include "machine.h"

enum { NO_REGISTER = -1 };

/* Whether a call leaves its return address in the register RETURN_ADDRESS_COLUMN, and not on the stack. A
 * function may then save that and fp anywhere in its frame, so fp does not tell the caller's sp. */
enum { HAS_LINK_REGISTER = RETURN_ADDRESS_BYTES == 0 };

/* What an instruction does to whole registers, to words in memory and to the flow of control. Its memory is
 * the word at `base` + `amount`. An operand that is NO_REGISTER stands for a value or place that is not
 * known. Rare ways to write a register that holds no address count as EFFECT_NONE. */
enum effect {
    EFFECT_INVALID,
    EFFECT_NONE,
    EFFECT_PADDING,
    EFFECT_ASSIGN,   /* reg = source + amount */
    EFFECT_CONSTANT, /* reg = amount */
    EFFECT_ADD,      /* reg = source + second * amount */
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
    EFFECT_RETURN,        /* to the address in reg, or else to that on top of the stack */
    EFFECT_HALT,
};

struct instruction {
    enum effect effect;
    unsigned size;
    int reg, source, base; /* by DWARF number. `base` is that of any operand in memory */
    int64_t amount;
    uint64_t target;
    int second;
    /* Of a load or a store: */
    bool is_pair;        /* it moves `second` too, from or to the next word */
    bool is_partial;     /* it moves something other than whole words */
    int64_t base_change; /* is added to `base` afterwards */
};

static inline bool loads_register(const struct instruction *instruction, int number)
{
    return instruction->effect == EFFECT_LOAD &&
           (instruction->reg == number || (instruction->is_pair && instruction->second == number));
}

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
           (effect == EFFECT_LOAD || effect == EFFECT_POP || effect == EFFECT_ADD ||
            (effect == EFFECT_ASSIGN && !is_offset));
}

/* `code` begins at `address`. What is invalid has size MIN_INSTRUCTION_BYTES. */
struct instruction arch_decode(struct bytes code, uint64_t address);
/* The variable that `code` begins to read, write or take the address of, by its distance from the pc; or 0.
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
