#include "unwind/code/simulation.h"

static const struct symbolic unknown = {0};

struct symbolic symbolic_plus(struct symbolic value, int64_t amount)
{
    int32_t *offset = &value.offsets[value.loads];
    return !value.origin || __builtin_add_overflow(*offset, amount, offset) ? unknown : value;
}

struct symbolic symbolic_load(struct symbolic address)
{
    if (address.origin < FIRST_REGISTERS || address.loads == MAX_LOADS)
        return unknown;
    address.loads++;
    return address;
}

struct symbolic symbolic_address(struct symbolic value)
{
    if (value.loads == 0 || value.offsets[value.loads] != 0)
        return unknown;
    value.loads--;
    return value;
}

bool symbolic_distance(struct symbolic a, struct symbolic b, int64_t *distance)
{
    *distance = (int64_t)a.offsets[a.loads] - b.offsets[b.loads];
    a.offsets[a.loads] = b.offsets[b.loads] = 0;
    return a.origin && symbolic_equal(a, b);
}

struct stack_state stack_state_first(void)
{
    struct stack_state state = {0};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        state.registers[number] = symbolic_register(number, 0);
    return state;
}

/* `stored_count` if nothing was stored there. */
static size_t index_of(const struct stack_state *state, struct symbolic address)
{
    size_t i = 0;
    while (i < state->stored_count && !symbolic_equal(state->stored[i].address, address))
        i++;
    return i;
}

struct symbolic stack_state_read(const struct stack_state *state, struct symbolic address)
{
    size_t i = index_of(state, address);
    return i < state->stored_count ? state->stored[i].value : symbolic_load(address);
}

struct symbolic stack_state_find(const struct stack_state *state, struct symbolic value)
{
    for (size_t i = 0; i < state->stored_count; i++)
        if (symbolic_equal(state->stored[i].value, value))
            return state->stored[i].address;
    return unknown;
}

static bool merge_value(struct symbolic *known, struct symbolic other)
{
    if (!known->origin || symbolic_equal(*known, other))
        return false;
    *known = unknown;
    return true;
}

bool stack_state_merge(struct stack_state *state, const struct stack_state *other)
{
    bool changed = false;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        changed |= merge_value(&state->registers[number], other->registers[number]);
    for (size_t i = 0; i < state->stored_count; i++)
        changed |= merge_value(&state->stored[i].value, stack_state_read(other, state->stored[i].address));
    return changed;
}

/* Registers are saved before anything else is stored, so it is the later words for which room may lack. */
static void store(struct stack_state *state, struct symbolic address, struct symbolic value)
{
    size_t i = index_of(state, address);
    if (!address.origin || i == MAX_STORED_WORDS)
        return;
    state->stored[i] = (struct stored_word){address, value};
    state->stored_count += i == state->stored_count;
}

static void forget_moved_sp(struct stack_state *state)
{
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (state->registers[number].origin == MOVED_SP)
            state->registers[number] = unknown;
    size_t kept = 0;
    for (size_t i = 0; i < state->stored_count; i++)
        if (state->stored[i].address.origin != MOVED_SP && state->stored[i].value.origin != MOVED_SP)
            state->stored[kept++] = state->stored[i];
    state->stored_count = kept;
}

/* Forgets the words that sp has risen past. */
static void release(struct stack_state *state, struct symbolic old_sp)
{
    int64_t rise, height;
    if (!symbolic_distance(state->registers[REGISTER_SP], old_sp, &rise) || rise <= 0)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < state->stored_count; i++)
        if (!symbolic_distance(state->stored[i].address, old_sp, &height) || height < 0 || height >= rise)
            state->stored[kept++] = state->stored[i];
    state->stored_count = kept;
}

static void assign(struct stack_state *state, int number, struct symbolic value)
{
    struct symbolic old = state->registers[number];
    if (number == REGISTER_SP && !value.origin) {
        forget_moved_sp(state);
        value.origin = MOVED_SP;
    }
    state->registers[number] = value;
    if (number == REGISTER_SP)
        release(state, old);
}

static struct symbolic value_of(const struct stack_state *state, int number, int64_t plus)
{
    return number == NO_REGISTER ? unknown : symbolic_plus(state->registers[number], plus);
}

static struct symbolic pop(struct stack_state *state)
{
    struct symbolic value = stack_state_read(state, state->registers[REGISTER_SP]);
    assign(state, REGISTER_SP, value_of(state, REGISTER_SP, WORD_BYTES));
    return value;
}

static void push(struct stack_state *state, struct symbolic value)
{
    assign(state, REGISTER_SP, value_of(state, REGISTER_SP, -WORD_BYTES));
    store(state, state->registers[REGISTER_SP], value);
}

/* Of what is moved to memory, only a register's first value, put on the stack, can lead back to the caller.
 */
static void move_to_memory(struct stack_state *state, const struct instruction *instruction)
{
    struct symbolic address = value_of(state, instruction->base, instruction->amount);
    struct symbolic value = value_of(state, instruction->reg, 0);
    bool on_stack = address.origin == state->registers[REGISTER_SP].origin || address.origin == FIRST_SP ||
                    instruction->base == REGISTER_FP;
    if ((on_stack && value.origin && value.loads == 0) || index_of(state, address) < state->stored_count)
        store(state, address, value);
}

static void apply(const struct instruction *instruction, struct stack_state *state)
{
    int reg = instruction->reg, base = instruction->base;
    struct symbolic value;
    switch (instruction->effect) {
    case EFFECT_ASSIGN:
        assign(state, reg, value_of(state, instruction->source, instruction->amount));
        break;
    case EFFECT_LOAD:
        assign(state, reg, stack_state_read(state, value_of(state, base, instruction->amount)));
        break;
    case EFFECT_STORE:
        move_to_memory(state, instruction);
        break;
    case EFFECT_PUSH:
        push(state, reg != NO_REGISTER ? state->registers[reg]
                                       : stack_state_read(state, value_of(state, base, instruction->amount)));
        break;
    case EFFECT_POP:
        value = pop(state);
        if (reg != NO_REGISTER)
            assign(state, reg, value);
        else
            store(state, value_of(state, base, instruction->amount), value);
        break;
    case EFFECT_EXCHANGE:
        value = state->registers[reg];
        assign(state, reg, state->registers[instruction->source]);
        assign(state, instruction->source, value);
        break;
    case EFFECT_LEAVE:
        assign(state, REGISTER_SP, state->registers[REGISTER_FP]);
        assign(state, REGISTER_FP, pop(state));
        break;
    default:
        break;
    }
}

static bool compares_sp_with_limit(const struct instruction *instruction)
{
    int reg = instruction->reg, source = instruction->source;
    return instruction->effect == EFFECT_COMPARE && ((reg == REGISTER_SP && source == REGISTER_PROBE_LIMIT) ||
                                                     (source == REGISTER_SP && reg == REGISTER_PROBE_LIMIT));
}

struct instruction code_step(struct code *code, uint64_t address, struct stack_state *state)
{
    struct instruction instruction = code_decode(code, address);
    apply(&instruction, state);
    if (!compares_sp_with_limit(&instruction))
        return instruction;
    struct instruction branch = code_decode(code, address + instruction.size);
    if (branch.effect != EFFECT_BRANCH || branch.target >= address)
        return instruction;
    assign(state, REGISTER_SP, state->registers[REGISTER_PROBE_LIMIT]);
    assign(state, REGISTER_PROBE_LIMIT, unknown);
    instruction.effect = EFFECT_NONE;
    instruction.size += branch.size;
    return instruction;
}

struct frame_layout frame_layout_at(unsigned base, int64_t offset, int64_t fp_saved)
{
    struct frame_layout layout = {.cfa = symbolic_register(base, offset)};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        layout.registers[number] = symbolic_register(number, 0);
    layout.registers[REGISTER_PC] = symbolic_load(symbolic_plus(layout.cfa, -RETURN_ADDRESS_BYTES));
    if (fp_saved > 0)
        layout.registers[REGISTER_FP] = symbolic_load(symbolic_plus(layout.cfa, -fp_saved));
    return layout;
}

bool frame_layout_returns_as_called(const struct frame_layout *layout)
{
    return symbolic_equal(symbolic_address(layout->registers[REGISTER_PC]),
                          symbolic_plus(layout->cfa, -RETURN_ADDRESS_BYTES));
}
