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
    /* Bounds the time for hostile code: each jump into a long block has that block simulated again. */
    MAX_STEPS_PER_BYTE = 8
};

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
    bool reached, has_switch, has_call, first_call_aligned, sets_frame_pointer;
    struct stack_state at_position, at_switch;
};

static bool merge_value(struct relative *known, struct relative other)
{
    if (!known->origin || relative_equal(*known, other))
        return false;
    *known = (struct relative){0};
    return true;
}

static bool merge(struct stack_state *known, const struct stack_state *other)
{
    bool changed = merge_value(&known->sp, other->sp);
    changed |= merge_value(&known->fp, other->fp);
    changed |= merge_value(&known->fp_slot, other->fp_slot);
    changed |= merge_value(&known->probe_limit, other->probe_limit);
    return changed;
}

static void add_target(struct data_flow *flow, uint64_t address, const struct stack_state *state)
{
    if (address < flow->function.start || address >= flow->function.end)
        return;
    bool added;
    uint32_t id = intern(&flow->targets, &address, sizeof address, &added);
    if (added)
        *APPEND(flow->states, flow->state_count) = *state;
    if (added || merge(&flow->states[id], state))
        *APPEND(flow->pending, flow->pending_count) = id;
}

static void reach_position(struct data_flow *flow, const struct stack_state *state)
{
    if (flow->reached)
        merge(&flow->at_position, state);
    else
        flow->at_position = *state;
    flow->reached = true;
}

static bool aligned_for_call(const struct stack_state *state)
{
    return state->sp.origin == FROM_FIRST_SP && state->sp.offset < 0 &&
           (state->sp.offset - RETURN_ADDRESS_BYTES) % CALL_ALIGNMENT == 0;
}

static bool has_standard_frame(const struct stack_state *state)
{
    const struct relative below_return_address = {FROM_FIRST_SP, -WORD_BYTES};
    return relative_equal(state->fp, below_return_address) &&
           relative_equal(state->fp_slot, below_return_address);
}

static void note_control_flow(struct data_flow *flow, const struct instruction *instruction, uint64_t next,
                              const struct stack_state *state)
{
    if (instruction->effect == EFFECT_CALL) {
        flow->first_call_aligned |= !flow->has_call && aligned_for_call(state);
        flow->has_call = true;
        if (flow->position.is_return && next == flow->position.pc)
            reach_position(flow, state);
    } else if (instruction->effect == EFFECT_COMPUTED_JUMP) {
        /* Keep the state with the deepest stack: a tail call has released the frame, and a switch has not. */
        if (!flow->has_switch || !state->sp.origin || state->sp.offset < flow->at_switch.sp.offset)
            flow->at_switch = *state;
        flow->has_switch = true;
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

/* Jump tables are not read. The cases of a switch are the blocks to which nothing else leads. */
static void run_switch_cases(struct data_flow *flow)
{
    SCOPED(free_memory) uint64_t *blocks = NULL;
    size_t block_count = 0;
    struct intern_table jumped_to = {0};
    bool starts_block = false;
    for (uint64_t address = flow->function.start; address < flow->function.end;) {
        struct instruction instruction = code_decode(flow->code, address);
        if (instruction.target)
            intern(&jumped_to, &instruction.target, sizeof instruction.target, NULL);
        if (instruction.effect != EFFECT_PADDING) {
            if (starts_block)
                *APPEND(blocks, block_count) = address;
            starts_block = ends_flow(instruction.effect);
        }
        address += instruction.size;
    }
    for (size_t i = 0; i < block_count; i++)
        if (intern_find(&jumped_to, &blocks[i], sizeof *blocks) == NO_ID)
            add_target(flow, blocks[i], &flow->at_switch);
    intern_clear(&jumped_to);
    run_pending(flow);
}

static struct data_flow analyse_flow(struct code *code, struct code_range function,
                                     struct code_position position, bool end_is_known)
{
    struct data_flow flow = {.code = code,
                             .function = function,
                             .position = position,
                             .steps_left = MAX_STEPS_PER_BYTE * (function.end - function.start)};
    add_target(&flow, function.start, &FIRST_STACK_STATE);
    run_pending(&flow);
    /* Where the function's end is not known, later functions would be taken for cases too. */
    if (flow.has_switch && (end_is_known || (!flow.reached && has_standard_frame(&flow.at_switch))))
        run_switch_cases(&flow);
    flow.reached &= flow.steps_left > 0;
    /* In the loop that probes a large frame, sp is anywhere on its way to the limit. */
    struct stack_state *state = &flow.at_position;
    if (!position.is_return && state->probe_limit.origin && state->probe_limit.offset <= state->sp.offset)
        state->sp = (struct relative){0};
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

/* An instruction that may begin a function: it comes after a jump, a return or a call. */
struct likely_start {
    uint64_t address;
    struct instruction before; /* padding aside */
    bool padded;
};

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

/* Whether the analysis began at a function's true start. A call leaves sp misaligned by the return address,
 * so only from there do the function's own calls come out aligned. */
static bool proves_start(const struct data_flow *flow, bool nothing_leads_there)
{
    if (!flow->reached)
        return false;
    if (has_standard_frame(&flow->at_position) || flow->sets_frame_pointer)
        return true;
    if (flow->position.is_return)
        return flow->first_call_aligned && aligned_for_call(&flow->at_position);
    return flow->has_call ? flow->first_call_aligned : nothing_leads_there;
}

static bool try_starts(struct code *code, const struct linear_sweep *sweep, uint64_t end,
                       struct code_position position, struct stack_state *state)
{
    for (size_t tried = 1; tried <= MIN(sweep->start_count, MAX_STARTS_TRIED); tried++) {
        const struct likely_start *start = &sweep->starts[sweep->start_count - tried];
        /* A tail call can jump to a function's start, but hardly ever under a condition. */
        if (intern_find(&sweep->branched_to, &start->address, sizeof start->address) != NO_ID)
            continue;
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

static bool layout_from_state(const struct stack_state *state, struct frame_layout *layout)
{
    if (has_standard_frame(state)) {
        *layout = FRAME_POINTER_LAYOUT;
        return true;
    }
    *layout = (struct frame_layout){.base = REGISTER_SP,
                                    .offset = RETURN_ADDRESS_BYTES - state->sp.offset,
                                    .fp_saved = state->fp_slot.origin == FROM_FIRST_SP
                                                    ? RETURN_ADDRESS_BYTES - state->fp_slot.offset
                                                    : 0};
    return state->sp.origin == FROM_FIRST_SP && state->sp.offset <= 0;
}

bool layout_from_code(struct code *code, struct code_range within, struct code_position position,
                      struct frame_layout *layout)
{
    struct stack_state state;
    return layout_from_epilogue(code, position, SEARCH_RETURNS, layout) ||
           (state_from_likely_start(code, within, position, &state) && layout_from_state(&state, layout)) ||
           layout_from_epilogue(code, position, SEARCH_TAIL_CALLS, layout);
}
