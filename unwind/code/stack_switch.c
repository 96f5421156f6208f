#include "unwind/code/stack_switch.h"

#include "unwind/code/simulation.h"

enum { MAX_INSTRUCTIONS = 64, EMPTY_FUNCTION_INSTRUCTIONS = 4 };

static bool has_copy_of_sp(const struct stack_state *state)
{
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (number != REGISTER_SP && number != REGISTER_FP &&
            symbolic_equal(state->registers[number], state->registers[REGISTER_SP]))
            return true;
    return false;
}

/* What a straight run of instructions has done so far. */
struct block {
    struct stack_state state;
    bool has_kept_sp;     /* elsewhere, to come back to */
    bool has_computed_sp; /* from a register of which nothing is known */
    bool has_raised_sp;   /* by an amount that is not known, as libgcc does for a landing pad */
    bool has_switched;
};

static bool holds_frame_size(const struct stack_state *state, int number)
{
    return number != NO_REGISTER && state->registers[number].origin == CONSTANT &&
           state->registers[number].offsets[0] > 0;
}

static void note_new_sp(struct block *block, const struct instruction *instruction)
{
    struct symbolic sp = block->state.registers[REGISTER_SP];
    bool is_global = instruction->effect == EFFECT_LOAD && instruction->base == NO_REGISTER;
    bool is_given =
        sp.loads == 0 && sp.origin >= FIRST_REGISTERS && sp.origin != FIRST_SP && sp.origin != FIRST_FP;
    block->has_switched |= is_global || is_from_other_memory(sp) || (is_given && block->has_kept_sp);
    /* A constant of zero is only that of the path which falls into a shared epilogue. */
    block->has_raised_sp |= instruction->effect == EFFECT_ADD && instruction->amount > 0 &&
                            !holds_frame_size(&block->state, instruction->second);
    block->has_computed_sp |=
        sp.origin == MOVED_SP && instruction->source != NO_REGISTER && instruction->effect != EFFECT_ADD;
}

static bool ends_switch(const struct block *block, enum effect last)
{
    const struct stack_state *state = &block->state;
    struct symbolic sp = state->registers[REGISTER_SP], top = stack_state_read(state, sp);
    if (!HAS_LINK_REGISTER && last == EFFECT_RETURN && is_from_other_memory(top) &&
        !symbolic_equal(top, symbolic_load(sp)))
        return true;
    /* A function that calls another on a new stack keeps its frame, and says where. */
    return (block->has_switched && last != EFFECT_CALL) || (block->has_raised_sp && last == EFFECT_RETURN) ||
           (block->has_computed_sp && last == EFFECT_COMPUTED_JUMP);
}

bool is_in_stack_switch(struct code *code, uint64_t pc)
{
    struct block block = {.state = stack_state_first()};
    uint64_t address = code_block_start(code, pc);
    for (int ahead = 0; ahead<MAX_INSTRUCTIONS; ahead += address> pc) {
        block.has_kept_sp |= has_copy_of_sp(&block.state);
        struct instruction instruction = code_step(code, address, &block.state);
        if (transfers_control(instruction.effect))
            return ends_switch(&block, instruction.effect);
        block.has_kept_sp |= instruction.effect == EFFECT_EXCHANGE ||
                             (instruction.effect == EFFECT_STORE && instruction.reg == REGISTER_SP);
        if (replaces_sp(&instruction) && instruction.effect != EFFECT_POP)
            note_new_sp(&block, &instruction);
        address += instruction.size;
    }
    return block.has_switched;
}

/* As the hook that libgcc calls for debuggers. */
static bool is_empty_function(struct code *code, uint64_t address)
{
    for (int count = 0; address && count < EMPTY_FUNCTION_INSTRUCTIONS; count++) {
        struct instruction instruction = code_decode(code, address);
        if (transfers_control(instruction.effect))
            return instruction.effect == EFFECT_RETURN;
        address += instruction.size;
    }
    return false;
}

bool is_about_to_replace_sp(struct code *code, uint64_t pc)
{
    struct stack_state state = stack_state_first();
    for (int count = 0; count < MAX_INSTRUCTIONS; count++) {
        struct instruction instruction = code_step(code, pc, &state);
        /* The ordinary way out may share the addition, with an amount of zero. */
        bool adds_constant =
            instruction.effect == EFFECT_ADD && state.registers[REGISTER_SP].origin != MOVED_SP;
        if (replaces_sp(&instruction) && !adds_constant)
            return true;
        if (instruction.effect == EFFECT_CALL
                ? !is_empty_function(code, instruction.target)
                : ends_flow(instruction.effect) && instruction.effect != EFFECT_JUMP)
            return false;
        pc = instruction.effect == EFFECT_JUMP ? instruction.target : pc + instruction.size;
    }
    return false;
}
