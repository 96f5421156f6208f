#include "unwind/code/code.h"

#include "elf/elf_file.h"

size_t code_read_file(const void *file, uint64_t address, void *buffer, size_t size)
{
    return elf_file_read(file, address, buffer, size);
}

struct instruction code_decode(struct code *code, uint64_t address)
{
    uint64_t into = address - code->window_address;
    bool reaches_end = code->window_size < sizeof code->window;
    if (into >= code->window_size || (code->window_size - into < MAX_INSTRUCTION_BYTES && !reaches_end)) {
        code->window_address = address;
        code->window_size = code->read(code->source, address, code->window, sizeof code->window);
        into = 0;
    }
    return arch_decode((struct bytes){.at = code->window + into, .size = code->window_size - into}, address);
}

struct nearby_code code_read_nearby(const struct code *code, uint64_t address)
{
    struct nearby_code around = {0};
    /* The first bytes may lie before the start of the segment, and then cannot be read. */
    for (size_t skipped = 0; skipped <= NEARBY_BYTES; skipped++) {
        size_t got = code->read(code->source, address - NEARBY_BYTES + skipped, around.bytes + skipped,
                                sizeof around.bytes - skipped);
        if (skipped + got >= NEARBY_BYTES && got > 0)
            break;
    }
    return around;
}

static struct relative plus(struct relative value, int64_t amount)
{
    return (struct relative){value.origin, value.offset + amount};
}

static void load_fp(struct stack_state *state, struct relative from)
{
    bool ours = state->fp_slot.origin && relative_equal(state->fp_slot, from);
    state->fp = ours ? state->fp_pushed : (struct relative){0};
    if (ours)
        state->fp_slot = (struct relative){0};
}

static void pop_fp(struct stack_state *state)
{
    load_fp(state, state->sp);
    state->sp = plus(state->sp, WORD_BYTES);
}

static void push_fp(struct stack_state *state)
{
    state->sp = plus(state->sp, -WORD_BYTES);
    /* Only the first push saves the caller's fp. A later one passes an argument. */
    if (!state->fp_slot.origin) {
        state->fp_slot = state->sp;
        state->fp_pushed = state->fp;
    }
}

static void apply(const struct instruction *instruction, struct stack_state *state)
{
    switch (instruction->effect) {
    case EFFECT_MOVE_SP:
        state->sp = plus(state->sp, instruction->amount);
        break;
    case EFFECT_PUSH_FP:
        push_fp(state);
        break;
    case EFFECT_LEAVE:
        state->sp = state->fp;
        pop_fp(state);
        break;
    case EFFECT_POP_FP:
        pop_fp(state);
        break;
    case EFFECT_LOAD_FP_FROM_FP:
        load_fp(state, state->fp);
        break;
    case EFFECT_FP_FROM_SP:
        state->fp = plus(state->sp, instruction->amount);
        break;
    case EFFECT_SP_FROM_FP:
        state->sp = plus(state->fp, instruction->amount);
        break;
    case EFFECT_SP_UNKNOWN:
        state->sp = (struct relative){0};
        break;
    case EFFECT_LIMIT_FROM_SP:
        state->probe_limit = plus(state->sp, instruction->amount);
        break;
    case EFFECT_MOVE_LIMIT:
        state->probe_limit = plus(state->probe_limit, instruction->amount);
        break;
    default:
        break;
    }
}

struct instruction code_step(struct code *code, uint64_t address, struct stack_state *state)
{
    struct instruction instruction = code_decode(code, address);
    apply(&instruction, state);
    if (instruction.effect != EFFECT_COMPARE_LIMIT)
        return instruction;
    struct instruction branch = code_decode(code, address + instruction.size);
    if (branch.effect != EFFECT_BRANCH || branch.target >= address)
        return instruction;
    state->sp = state->probe_limit;
    state->probe_limit = (struct relative){0};
    return (struct instruction){.effect = EFFECT_NONE, .size = instruction.size + branch.size};
}
