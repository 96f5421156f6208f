#include "unwind/code/prologue.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "unwind/code/epilogue.h"

enum {
    MAX_FUNCTION_BYTES = 1 << 20,
    SWEEP_BACK_BYTES = 16384,
    SWEEP_AHEAD_BYTES = 4096,
    MAX_STARTS_TRIED = 256,
    MAX_PROLOGUE_INSTRUCTIONS = 16,
    /* Bounds the time for hostile code: each jump into a long block has that block simulated again. */
    MAX_STEPS_PER_BYTE = 8
};

#define UNKNOWN_DEPTH INT64_MAX

/* A data-flow analysis of one function. A state is kept for each jump target. Merging another into it can
 * only make values unknown, so the analysis terminates. */
struct data_flow {
    struct code *code;
    struct code_range function;
    struct code_position position;
    struct intern_table targets;
    struct stack_state *states; /* by target */
    size_t state_count;
    uint32_t *pending; /* targets whose state has changed since their block was run */
    size_t pending_count;
    uint64_t steps_left;
    bool reached, has_switch, has_call, is_ready_at_first_call, sets_frame_pointer;
    bool returns, returns_unbalanced; /* the latter with sp elsewhere than at the start */
    struct stack_state at_position, at_switch;
};

static void add_target(struct data_flow *flow, uint64_t address, const struct stack_state *state)
{
    if (address < flow->function.start || address >= flow->function.end)
        return;
    bool added;
    uint32_t id = intern(&flow->targets, &address, sizeof address, &added);
    if (added)
        *APPEND(flow->states, flow->state_count) = *state;
    if (added || stack_state_merge(&flow->states[id], state))
        *APPEND(flow->pending, flow->pending_count) = id;
}

static void reach_position(struct data_flow *flow, const struct stack_state *state)
{
    if (flow->reached)
        stack_state_merge(&flow->at_position, state);
    else
        flow->at_position = *state;
    flow->reached = true;
}

/* How far sp is below where it was at the start; the most where that is not known. */
static int64_t stack_depth(const struct stack_state *state)
{
    struct symbolic sp = state->registers[REGISTER_SP];
    return symbolic_is_from(sp, FIRST_SP) ? -(int64_t)sp.offsets[0] : UNKNOWN_DEPTH;
}

/* The return address, in terms of the function's start. */
static struct symbolic first_link(void)
{
    return symbolic_register(RETURN_ADDRESS_COLUMN, 0);
}

/* A function must save the link register before a call, or else make up for the return address on the stack.
 */
static bool is_ready_for_call(const struct stack_state *state)
{
    int64_t depth = stack_depth(state);
    if (HAS_LINK_REGISTER)
        return depth > 0 && stack_state_find(state, first_link()).origin;
    return depth > 0 && depth != UNKNOWN_DEPTH && (depth + RETURN_ADDRESS_BYTES) % CALL_ALIGNMENT == 0;
}

static bool has_standard_frame(const struct stack_state *state)
{
    struct symbolic fp = state->registers[REGISTER_FP];
    bool is_below_return_address =
        HAS_LINK_REGISTER
            ? symbolic_is_from(fp, FIRST_SP) &&
                  symbolic_equal(stack_state_read(state, symbolic_plus(fp, WORD_BYTES)), first_link())
            : symbolic_equal(fp, symbolic_register(REGISTER_SP, -WORD_BYTES));
    return is_below_return_address &&
           symbolic_equal(stack_state_read(state, fp), symbolic_register(REGISTER_FP, 0));
}

bool fp_offset_in(const struct stack_state *state, int64_t *offset)
{
    return stack_depth(state) != UNKNOWN_DEPTH &&
           symbolic_distance(state->registers[REGISTER_FP], state->registers[REGISTER_SP], offset) &&
           *offset >= 0;
}

static void note_control_flow(struct data_flow *flow, const struct instruction *instruction, uint64_t next,
                              const struct stack_state *state)
{
    if (instruction->effect == EFFECT_CALL) {
        flow->is_ready_at_first_call |= !flow->has_call && is_ready_for_call(state);
        flow->has_call = true;
        if (flow->position.is_return && next == flow->position.pc)
            reach_position(flow, state);
    } else if (instruction->effect == EFFECT_COMPUTED_JUMP) {
        /* Keep the state with the deepest stack: a tail call has released the frame, and a switch has not. */
        if (!flow->has_switch || stack_depth(state) > stack_depth(&flow->at_switch))
            flow->at_switch = *state;
        flow->has_switch = true;
    } else if (instruction->effect == EFFECT_RETURN) {
        flow->returns = true;
        flow->returns_unbalanced |= stack_depth(state) != 0 && stack_depth(state) != UNKNOWN_DEPTH;
    } else if (instruction->target) {
        add_target(flow, instruction->target, state);
    }
}

static void run_block(struct data_flow *flow, uint64_t address, struct stack_state state)
{
    while (address < flow->function.end && flow->steps_left > 0) {
        flow->steps_left--;
        if (!flow->position.is_return && address == flow->position.pc)
            reach_position(flow, &state);
        struct instruction instruction = code_step(flow->code, address, &state);
        address += instruction.size;
        flow->sets_frame_pointer |= (!flow->reached || !flow->has_call) && has_standard_frame(&state);
        note_control_flow(flow, &instruction, address, &state);
        if (ends_flow(instruction.effect))
            return;
        if (instruction.effect == EFFECT_BRANCH) {
            add_target(flow, address, &state);
            return;
        }
    }
}

static void run_pending(struct data_flow *flow)
{
    while (flow->pending_count > 0) {
        uint32_t id = flow->pending[--flow->pending_count];
        run_block(flow, *(const uint64_t *)intern_key(&flow->targets, id), flow->states[id]);
    }
}

/* An instruction that may begin a function: it comes after a jump, a return or a call. */
struct likely_start {
    uint64_t address;
    struct instruction before; /* padding aside */
    bool padded;
};

/* Jump tables are not read. The cases of a switch are the blocks to which nothing else leads. */
static void run_switch_cases(struct data_flow *flow, bool end_is_known)
{
    SCOPED(free_memory) struct likely_start *blocks = NULL;
    size_t block_count = 0;
    struct intern_table jumped_to = {0};
    bool starts_block = false, is_padded = false, has_unaligned_case = false;
    /* Where the cases are not aligned, padding comes before another function. Compilers align some cases. */
    bool ends_at_padding = !end_is_known && !has_standard_frame(&flow->at_switch);
    for (uint64_t address = flow->function.start; address < flow->function.end;) {
        struct instruction instruction = code_decode(flow->code, address);
        if (instruction.target)
            intern(&jumped_to, &instruction.target, sizeof instruction.target, NULL);
        if (instruction.effect != EFFECT_PADDING) {
            if (starts_block)
                *APPEND(blocks, block_count) = (struct likely_start){.address = address, .padded = is_padded};
            starts_block = ends_flow(instruction.effect);
        }
        is_padded = instruction.effect == EFFECT_PADDING;
        address += instruction.size;
    }
    flow->returns_unbalanced = false;
    for (size_t i = 0; i < block_count && (end_is_known || !flow->reached); i++) {
        if (intern_find(&jumped_to, &blocks[i].address, sizeof blocks->address) != NO_ID)
            continue;
        has_unaligned_case |= blocks[i].address % CALL_ALIGNMENT != 0;
        if (ends_at_padding && has_unaligned_case && blocks[i].padded)
            break;
        add_target(flow, blocks[i].address, &flow->at_switch);
        run_pending(flow);
    }
    /* A block that returns with the switch's frame still on the stack is the start of another function. */
    flow->reached &= end_is_known || !flow->returns_unbalanced;
    intern_clear(&jumped_to);
}

static struct data_flow analyse_flow(struct code *code, struct code_range function,
                                     struct code_position position, bool end_is_known)
{
    struct data_flow flow = {.code = code,
                             .function = function,
                             .position = position,
                             .steps_left = MAX_STEPS_PER_BYTE * (function.end - function.start)};
    struct stack_state first = stack_state_first();
    add_target(&flow, function.start, &first);
    run_pending(&flow);
    /* A computed jump with nothing on the stack may be a tail call, and what follows it another function. */
    if (flow.has_switch && (end_is_known || (!flow.reached && stack_depth(&flow.at_switch) > 0)))
        run_switch_cases(&flow, end_is_known);
    flow.reached &= flow.steps_left > 0;
    /* In the loop that probes a large frame, sp is anywhere on its way to the limit. */
    struct symbolic *registers = flow.at_position.registers;
    int64_t above_limit;
    if (!position.is_return &&
        symbolic_distance(registers[REGISTER_SP], registers[REGISTER_PROBE_LIMIT], &above_limit) &&
        above_limit >= 0)
        registers[REGISTER_SP] = (struct symbolic){0};
    intern_clear(&flow.targets);
    free(TAKE(flow.states));
    free(TAKE(flow.pending));
    return flow;
}

bool state_from_function_start(struct code *code, struct code_range function, struct code_position position,
                               struct stack_state *state)
{
    if (function.end - function.start > MAX_FUNCTION_BYTES)
        return false;
    struct data_flow flow = analyse_flow(code, function, position, true);
    *state = flow.at_position;
    return flow.reached;
}

struct linear_sweep {
    struct likely_start *starts;
    size_t start_count;
    struct intern_table jumped_to, branched_to;
};

/* Collects the likely starts and the jump targets in `range`. Decoding that begins in the middle of an
 * instruction finds the true boundaries within a few more. False if the pc is not at one of them. */
static bool sweep_code(struct code *code, struct code_range range, bool starts_function, uint64_t pc,
                       struct linear_sweep *sweep)
{
    bool reaches_pc = range.start == pc;
    struct likely_start next = {.before.effect = starts_function ? EFFECT_HALT : EFFECT_NONE};
    for (uint64_t address = range.start; address < range.end; reaches_pc |= address == pc) {
        struct instruction instruction = code_decode(code, address);
        if (instruction.target && instruction.effect != EFFECT_CALL)
            intern(instruction.effect == EFFECT_JUMP ? &sweep->jumped_to : &sweep->branched_to,
                   &instruction.target, sizeof instruction.target, NULL);
        next.address = address;
        address += instruction.size;
        if (instruction.effect == EFFECT_PADDING) {
            next.padded |= address % CALL_ALIGNMENT == 0 && instruction.size > 1;
            continue;
        }
        if (next.address <= pc && (ends_flow(next.before.effect) || next.before.effect == EFFECT_CALL))
            *APPEND(sweep->starts, sweep->start_count) = next;
        next = (struct likely_start){.before = instruction};
    }
    return reaches_pc;
}

static bool is_after_noreturn_call(struct code *code, const struct likely_start *start)
{
    struct frame_layout layout;
    struct code_position callee = {.pc = start->before.target};
    return start->before.effect == EFFECT_CALL &&
           (start->padded || (callee.pc && !layout_from_epilogue(code, callee, SEARCH_TAIL_CALLS, &layout)));
}

/* Some tools fill the room between functions with one-byte traps. */
static bool is_after_filler(const struct likely_start *start)
{
    return start->before.effect == EFFECT_HALT && start->before.size == 1 &&
           start->address % CALL_ALIGNMENT == 0;
}

/* Data before a function may read as a push. A prologue begins with a register that it has to preserve. */
static bool begins_with_stray_push(const struct stack_state *state)
{
    if (HAS_LINK_REGISTER || state->stored_count == 0 ||
        !symbolic_equal(state->stored->address, symbolic_register(REGISTER_SP, -WORD_BYTES)))
        return false;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (PRESERVED_REGISTERS >> number & 1 &&
            symbolic_equal(state->stored->value, symbolic_register(number, 0)))
            return false;
    return true;
}

/* Whether the analysis began at a function's true start. Only from there is it ready for its own calls. */
static bool proves_start(const struct data_flow *flow, bool nothing_leads_there)
{
    if (!flow->reached)
        return false;
    if (has_standard_frame(&flow->at_position) || flow->sets_frame_pointer)
        return true;
    if (flow->position.is_return)
        return flow->is_ready_at_first_call && is_ready_for_call(&flow->at_position);
    /* A case of a switch, or an interpreter's handler, only jumps on or releases a frame that it did not
     * make. */
    bool may_be_handler = flow->returns_unbalanced ||
                          (flow->has_switch && !flow->returns && stack_depth(&flow->at_switch) <= 0);
    return flow->has_call
               ? flow->is_ready_at_first_call
               : nothing_leads_there && !may_be_handler && !begins_with_stray_push(&flow->at_position);
}

static bool try_starts(struct code *code, const struct linear_sweep *sweep, uint64_t end,
                       struct code_position position, struct stack_state *state)
{
    for (size_t i = sweep->start_count, tried = 0; i-- > 0 && tried < MAX_STARTS_TRIED;) {
        const struct likely_start *start = &sweep->starts[i];
        /* A tail call can jump to a function's start, but hardly ever under a condition. */
        if (intern_find(&sweep->branched_to, &start->address, sizeof start->address) != NO_ID)
            continue;
        tried++;
        bool jumped_to = intern_find(&sweep->jumped_to, &start->address, sizeof start->address) != NO_ID;
        bool after_noreturn = !jumped_to && is_after_noreturn_call(code, start);
        struct data_flow flow = analyse_flow(code, (struct code_range){start->address, end}, position, false);
        *state = flow.at_position;
        if ((flow.reached && is_after_filler(start)) ||
            proves_start(&flow, after_noreturn || (!jumped_to && ends_flow(start->before.effect))))
            return true;
        /* Try no earlier start: its analysis would run through that call as if it returned. */
        if (after_noreturn && flow.reached)
            return false;
    }
    return false;
}

bool state_from_likely_start(struct code *code, struct code_range within, struct code_position position,
                             struct stack_state *state)
{
    bool from_start = position.pc - within.start <= SWEEP_BACK_BYTES;
    struct code_range range = {from_start ? within.start : position.pc - SWEEP_BACK_BYTES,
                               MIN(within.end, position.pc + SWEEP_AHEAD_BYTES)};
    struct linear_sweep sweep = {0};
    bool found = sweep_code(code, range, from_start, position.pc, &sweep) &&
                 try_starts(code, &sweep, range.end, position, state);
    free(sweep.starts);
    intern_clear(&sweep.jumped_to);
    intern_clear(&sweep.branched_to);
    return found;
}

/* Whether the straight run of instructions from `address` makes a standard frame. */
static bool makes_standard_frame(struct code *code, uint64_t address)
{
    struct instruction instruction = code_decode(code, address);
    bool saves_fp = HAS_LINK_REGISTER ? instruction.effect == EFFECT_STORE && instruction.base_change < 0
                                      : instruction.effect == EFFECT_PUSH;
    if (!saves_fp || instruction.reg != REGISTER_FP)
        return false;
    struct stack_state state = stack_state_first();
    for (int count = 0; count < MAX_PROLOGUE_INSTRUCTIONS && !transfers_control(instruction.effect);
         count++) {
        instruction = code_step(code, address, &state);
        address += instruction.size;
        if (has_standard_frame(&state))
            return true;
    }
    return false;
}

bool state_from_frame_prologue(struct code *code, struct code_range within, struct code_position position,
                               struct stack_state *state)
{
    for (uint64_t end = position.pc; end > within.start;) {
        /* Forwards through each stretch, as the code is read. */
        uint64_t start = end - MIN(end - within.start, CODE_WINDOW_BYTES / 2), prologue = 0;
        for (uint64_t address = start; address < end; address += MIN_INSTRUCTION_BYTES)
            prologue = makes_standard_frame(code, address) ? address : prologue;
        if (prologue) {
            struct data_flow flow =
                analyse_flow(code, (struct code_range){prologue, within.end}, position, false);
            *state = flow.at_position;
            return flow.reached && has_standard_frame(state);
        }
        end = start;
    }
    return false;
}

/* `address`, which is in terms of the function's start, in terms of the registers at the position. */
static struct symbolic locate(const struct stack_state *state, struct symbolic address)
{
    int64_t distance;
    if (has_standard_frame(state) && symbolic_distance(address, state->registers[REGISTER_FP], &distance))
        return symbolic_register(REGISTER_FP, distance);
    if (symbolic_distance(address, state->registers[REGISTER_SP], &distance))
        return symbolic_register(REGISTER_SP, distance);
    /* Code that realigns sp keeps the old one on the new stack, or in a register. */
    for (const struct stored_word *word = state->stored; word < state->stored + state->stored_count; word++) {
        int64_t height;
        if (symbolic_distance(address, word->value, &distance) &&
            symbolic_distance(word->address, state->registers[REGISTER_SP], &height))
            return symbolic_plus(symbolic_load(symbolic_register(REGISTER_SP, height)), distance);
    }
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if ((PRESERVED_REGISTERS >> number & 1 || number == REGISTER_PROBE_LIMIT) &&
            symbolic_distance(address, state->registers[number], &distance))
            return symbolic_register(number, distance);
    return (struct symbolic){0};
}

/* Where the return address is, with a link register. That register may hold it too, but a blocked thread does
 * not show it. */
static struct symbolic locate_link(const struct stack_state *state)
{
    struct symbolic slot = stack_state_find(state, first_link());
    if (slot.origin)
        return symbolic_load(locate(state, slot));
    for (unsigned number = REGISTER_COUNT; number-- > 0;)
        if (symbolic_equal(state->registers[number], first_link()))
            return symbolic_register(number, 0);
    return (struct symbolic){0};
}

bool layout_from_state(const struct stack_state *state, struct frame_layout *layout)
{
    *layout =
        (struct frame_layout){.cfa = locate(state, symbolic_register(REGISTER_SP, RETURN_ADDRESS_BYTES))};
    layout->registers[REGISTER_PC] = HAS_LINK_REGISTER
                                         ? locate_link(state)
                                         : symbolic_load(symbolic_plus(layout->cfa, -RETURN_ADDRESS_BYTES));
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        struct symbolic first = symbolic_register(number, 0), slot = stack_state_find(state, first);
        if (PRESERVED_REGISTERS >> number & 1)
            layout->registers[number] =
                symbolic_equal(state->registers[number], first) ? first : symbolic_load(locate(state, slot));
    }
    return layout->cfa.origin && layout->registers[REGISTER_PC].origin && stack_depth(state) >= 0;
}

bool layout_without_return(struct code *code, struct code_range within, struct code_position position,
                           struct frame_layout *layout)
{
    struct stack_state state;
    return (state_from_likely_start(code, within, position, &state) && layout_from_state(&state, layout)) ||
           layout_from_epilogue(code, position, SEARCH_TAIL_CALLS, layout);
}

bool layout_from_code(struct code *code, struct code_range within, struct code_position position,
                      struct frame_layout *layout)
{
    return layout_from_epilogue(code, position, SEARCH_RETURNS, layout) ||
           layout_without_return(code, within, position, layout);
}
