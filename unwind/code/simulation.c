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

void stack_state_pass_call(struct stack_state *state)
{
    if (HAS_LINK_REGISTER)
        state->registers[RETURN_ADDRESS_COLUMN] = unknown;
}

struct symbolic stack_state_return_address(const struct stack_state *state, struct symbolic cfa)
{
    return HAS_LINK_REGISTER ? state->registers[RETURN_ADDRESS_COLUMN]
                             : stack_state_read(state, symbolic_plus(cfa, -RETURN_ADDRESS_BYTES));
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
    if (number == REGISTER_SP && value.origin <= CONSTANT) {
        forget_moved_sp(state);
        value = (struct symbolic){.origin = MOVED_SP};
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
 * But with a link register, prologues save by such moves. What one saves after a tail call, or a link
 * register that is not known, must not come back as the word that was there before. */
static void move_to_memory(struct stack_state *state, const struct instruction *instruction, int reg,
                           int64_t offset)
{
    struct symbolic address = value_of(state, instruction->base, offset);
    struct symbolic value = value_of(state, reg, 0);
    bool on_stack = address.origin == state->registers[REGISTER_SP].origin || address.origin == FIRST_SP ||
                    instruction->base == REGISTER_FP;
    bool is_saved =
        HAS_LINK_REGISTER && reg != NO_REGISTER && PRESERVED_REGISTERS >> reg & 1 && value.loads > 0;
    bool matters = (value.origin > CONSTANT && value.loads == 0) || is_saved || reg == RETURN_ADDRESS_COLUMN;
    if ((on_stack && matters) || index_of(state, address) < state->stored_count)
        store(state, address, value);
}

static void change_base(struct stack_state *state, const struct instruction *instruction)
{
    if (instruction->base_change)
        assign(state, instruction->base, value_of(state, instruction->base, instruction->base_change));
}

static void load_registers(struct stack_state *state, const struct instruction *instruction)
{
    const int numbers[] = {instruction->reg, instruction->is_pair ? instruction->second : NO_REGISTER};
    struct symbolic values[] = {unknown, unknown};
    for (int i = 0; i < 2 && !instruction->is_partial; i++)
        if (numbers[i] != NO_REGISTER)
            values[i] = stack_state_read(
                state, value_of(state, instruction->base, instruction->amount + i * WORD_BYTES));
    change_base(state, instruction);
    for (int i = 0; i < 2; i++)
        if (numbers[i] != NO_REGISTER)
            assign(state, numbers[i], values[i]);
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
        load_registers(state, instruction);
        break;
    case EFFECT_STORE:
        move_to_memory(state, instruction, reg, instruction->amount);
        if (instruction->is_pair && !instruction->is_partial)
            move_to_memory(state, instruction, instruction->second, instruction->amount + WORD_BYTES);
        change_base(state, instruction);
        break;
    case EFFECT_CONSTANT:
        assign(state, reg, symbolic_plus((struct symbolic){.origin = CONSTANT}, instruction->amount));
        break;
    case EFFECT_ADD:
        value = value_of(state, instruction->second, 0);
        assign(state, reg,
               value.origin == CONSTANT
                   ? value_of(state, instruction->source, value.offsets[0] * instruction->amount)
                   : unknown);
        break;
    case EFFECT_CALL:
        stack_state_pass_call(state);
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
    layout.registers[REGISTER_PC] = HAS_LINK_REGISTER && fp_saved == 0
                                        ? symbolic_register(RETURN_ADDRESS_COLUMN, 0)
                                        : symbolic_load(symbolic_plus(layout.cfa, -WORD_BYTES));
    if (fp_saved > 0)
        layout.registers[REGISTER_FP] = symbolic_load(symbolic_plus(layout.cfa, -fp_saved));
    return layout;
}

bool frame_layout_returns_as_called(const struct frame_layout *layout)
{
    return !HAS_LINK_REGISTER && symbolic_equal(symbolic_address(layout->registers[REGISTER_PC]),
                                                symbolic_plus(layout->cfa, -RETURN_ADDRESS_BYTES));
}
