#include "unwind/walk.h"

#include "base/memory.h"
#include "unwind/bad_call.h"
#include "unwind/fp_checks.h"

enum {
    MAX_STACKS = 64, /* that one walk may pass through */
    MAX_SIGNAL_FRAME_BYTES = 1 << 16,
    MAX_FRAME_BYTES = 1 << 30,
    STALE_STACK_BYTES = 1 << 20, /* so far below sp lie dead frames, to which a corrupt fp may point */
    MAX_FRAMES_AT_ONE_SP = 4,
    MAX_ARGUMENT_BYTES = 8 << 20,
};

static bool enter_cached_region(struct walk_state *state, uint64_t address)
{
    const struct region *region = &state->region;
    if (!address_space_find_cached(state->space, address, &state->region))
        return end_walk(state, WALK_NOT_CACHED);
    *APPEND(state->unwinder->visits, state->walk.visit_count) =
        (struct code_visit){address, region->bias, region->module};
    return true;
}

static bool enter_region(struct walk_state *state, uint64_t address)
{
    if (state->cached_only)
        return enter_cached_region(state, address);
    if (!address_space_find(state->space, address, state->walk.depth == 0, &state->region))
        return end_walk(state, WALK_NO_RULE);
    if (state->source != WALK_SNAPSHOT || !(address_space_is_unsettled(state->space, address) ||
                                            address_space_snapshot_doubts(state->space, address)))
        return true;
    state->walk.met_unsettled_code = true;
    return address_space_snapshot_shows(state->space, address) || end_walk(state, WALK_NEEDS_MAPS);
}

static void push_frame(struct walk_state *state, uint64_t runtime_address, uint32_t kind)
{
    state->unwinder->frame_sps[state->walk.depth] = state->sp;
    state->unwinder->frames[state->walk.depth++] =
        (struct frame){runtime_address - state->region.bias, state->region.module, .kind = kind};
}

static bool end_uncached(struct walk_state *state, uint64_t address)
{
    /* The leaf needs no rule to be right, unlike a return address. */
    if (state->walk.depth == 0)
        push_frame(state, address, state->region.is_generated ? FRAME_GENERATED : FRAME_NATIVE);
    return end_walk(state, WALK_NOT_CACHED);
}

static inline bool accept_frame(struct walk_state *state, uint64_t address, const struct unwind_rule *rule)
{
    if (rule->traits.kind == RULE_NO_CALL)
        return end_walk(state, WALK_NO_RULE);
    if (state->walk.depth == MAX_STACK_DEPTH)
        return end_walk(state, WALK_TOO_DEEP);
    state->fp_just_derived = false;
    push_frame(state, rule->traits.uncalled ? state->position.pc : address, rule->traits.frame_kind);
    return true;
}

__attribute__((noinline)) static bool add_frame_without_file(struct walk_state *state, uint64_t address,
                                                             struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.traits.kind = RULE_NONE};
    if (!state->region.is_generated)
        return accept_frame(state, address, rule);
    state->met_generated_code = true;
    struct generated_rules *rules = address_space_generated_rules(state->space);
    bool sp_may_be_low = state->walk.depth > 0 && state->walk.depth == state->low_sp_depth;
    struct generated_rule generated;
    struct generated_query query = {state->position, sp_may_be_low, state->cached_only, &state->decoded};
    if (!generated_rules_find(rules, query, &generated))
        return end_uncached(state, address);
    *rule = generated.rule;
    if (!accept_frame(state, address, rule))
        return false;
    bool holds;
    if (!check_condition(state, &generated, &holds))
        return false;
    /* The frame that has taken this one over stands for both. */
    state->walk.depth -= holds && generated.condition == RULE_HOLDS_IF_TAKEN_OVER;
    if (HAS_LINK_REGISTER ? !holds
                          : generated.may_lower_sp && (!holds || generated.return_slot == NO_RETURN_SLOT))
        state->low_sp_depth = state->walk.depth;
    if (!holds)
        *rule = generated_rules_by_fp(rules);
    return holds || check_fp(state, &generated);
}

static bool add_frame(struct walk_state *state, struct unwind_rule *rule)
{
    struct region *region = &state->region;
    uint64_t address = state->position.pc - state->position.is_return;
    if (address - region->start >= region->end - region->start && !enter_region(state, address))
        return false;
    if (!region->rules)
        return add_frame_without_file(state, address, rule);
    if (state->cached_only && !rule_cache_has(region->rules, module_position(state)))
        return end_uncached(state, address);
    *rule = rule_cache_find(region->rules, module_position(state));
    bool sp_is_low = HAS_LINK_REGISTER && state->walk.depth > 0 && state->walk.depth == state->low_sp_depth;
    return accept_frame(state, address, rule) && (!sp_is_low || correct_sp(state, rule));
}

static bool pass_vm_frames(struct walk_state *state)
{
    if (!state->vm || !state->vm->owns(state->vm, state->position.pc))
        return true;
    return state->cached_only ? end_walk(state, WALK_NOT_CACHED) : cross_vm_frames(state);
}

static bool is_root(const struct walk_state *state, const struct unwind_rule *rule)
{
    uint64_t result;
    return rule->traits.kind == RULE_ROOT ||
           (rule->traits.kind == RULE_CLONE_RETURN &&
            cursor_register(state->unwinder->cursor, REGISTER_RESULT, &result) && result == 0);
}

/* A subroutine in assembly may take its return address off the stack, and keep it in its caller's frame. */
static bool may_share_callers_sp(const struct walk_state *state, uint64_t caller_pc)
{
    size_t depth = state->walk.depth;
    return caller_pc != state->position.pc &&
           (depth < MAX_FRAMES_AT_ONE_SP ||
            state->unwinder->frame_sps[depth - MAX_FRAMES_AT_ONE_SP] != state->sp);
}

/* Whether the caller's sp is plausible. On one stack it must rise, and no stack is entered twice, so a walk
 * cannot loop. */
static bool accept_caller_sp(struct walk_state *state, const struct unwind_rule *rule,
                             struct cursor_step step)
{
    uint64_t sp = step.sp;
    struct visited_stack *stack = &state->stacks[state->last_stack];
    if (sp - state->sp < (rule->traits.other_stack ? MAX_SIGNAL_FRAME_BYTES : MAX_FRAME_BYTES)) {
        stack->high = sp;
        return sp > state->sp || !state->position.is_return || may_share_callers_sp(state, step.pc);
    }
    if (state->last_stack + 1 == MAX_STACKS ||
        (!rule->traits.other_stack && stack->low - sp < STALE_STACK_BYTES))
        return false;
    for (size_t i = 0; i <= state->last_stack; i++)
        if (sp >= state->stacks[i].low && sp <= state->stacks[i].high)
            return false;
    state->stacks[++state->last_stack] = (struct visited_stack){sp, sp};
    return true;
}

/* musl's entry code clears the link register and jumps on, so it leaves no frame. A wiped stack has zeros
 * too, but only the true end has the program's arguments above it: their count, their addresses, and a null
 * pointer. */
static bool end_at_zero(struct walk_state *state, uint64_t sp)
{
    struct cursor *cursor = state->unwinder->cursor;
    uint64_t count = 0, first = 0, last = 0;
    enum step_outcome outcome = cursor_read(cursor, sp, &count);
    if (outcome == STEP_DONE)
        outcome = cursor_read(cursor, sp + WORD_BYTES, &first);
    bool is_likely = count > 0 && first - sp < MAX_ARGUMENT_BYTES && count < (first - sp) / WORD_BYTES;
    if (outcome == STEP_DONE && is_likely)
        outcome = cursor_read(cursor, sp + (count + 1) * WORD_BYTES, &last);
    if (outcome != STEP_DONE)
        return end_at_failure(state, outcome);
    state->stacks[state->last_stack].high = sp + (is_likely ? count + 2 : 2) * WORD_BYTES;
    return end_walk(state, is_likely && last == 0 ? WALK_ROOT : WALK_NO_RULE);
}

static bool leave_frame(struct walk_state *state, struct unwind_rule *rule)
{
    if (is_root(state, rule))
        return end_walk(state, WALK_ROOT);
    if (!rule->compiled)
        return end_walk(state, WALK_NO_RULE);
    if (state->doubts_fp && !rule->traits.by_sp && !settle_doubtful_fp(state, rule))
        return false;
    struct cursor_step step;
    enum step_outcome outcome = cursor_step(state->unwinder->cursor, rule->compiled, &step);
    if (outcome == STEP_NEEDS_FP && derive_fp(state))
        outcome = cursor_step(state->unwinder->cursor, rule->compiled, &step);
    if (outcome != STEP_DONE)
        return end_at_failure(state, outcome);
    /* Only a frame that has called nothing can have its return address in a register. */
    if ((state->position.is_return && !step.read_stack) || !accept_caller_sp(state, rule, step))
        return end_walk(state, WALK_NO_RULE);
    if (HAS_LINK_REGISTER && step.pc == 0 && !rule->traits.interrupts)
        return end_at_zero(state, step.sp);
    if (rule->traits.lands && !check_landing(state, step))
        return false;
    state->position = (struct code_position){.pc = step.pc, .is_return = !rule->traits.interrupts};
    state->sp = step.sp;
    return true;
}

static bool pass_bad_call(struct walk_state *state)
{
    struct unwind_rule rule;
    return state->position.is_return || !find_bad_call(state, &rule) || leave_frame(state, &rule);
}

struct walk walk_once(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                      enum walk_source source, bool cached_only)
{
    struct unwinder *unwinder = address_space_unwinder(space);
    uint64_t pc = snapshot->registers.pc, sp = snapshot->registers.sp;
    struct visited_stack stacks[MAX_STACKS];
    stacks[0] = (struct visited_stack){sp, sp};
    struct walk_state state = {
        .space = space,
        .unwinder = unwinder,
        .vm = address_space_vm(space),
        .source = source,
        .cached_only = cached_only,
        .walk = {.frames = unwinder->frames, .frame_sps = unwinder->frame_sps, .end = WALK_NO_RULE},
        .position = {.pc = pc},
        .sp = sp,
        .stacks = stacks};
    address_space_begin_walk(space, tid, source == WALK_SNAPSHOT && !cached_only ? snapshot : NULL);
    struct unwind_rule rule;
    if (cursor_begin(unwinder->cursor, address_space_process(space), snapshot, source))
        while (pass_bad_call(&state) && pass_vm_frames(&state) && add_frame(&state, &rule) &&
               leave_frame(&state, &rule))
            continue;
    if (state.walk.end == WALK_NO_RULE && state.met_generated_code)
        generated_rules_doubt(address_space_generated_rules(space));
    if (state.walk.end != WALK_ROOT && !cached_only) {
        address_space_recheck(space, pc);
        address_space_recheck(space, state.position.pc - state.position.is_return);
    }
    state.walk.stack_low = stacks[state.last_stack].low;
    state.walk.stack_top = stacks[state.last_stack].high;
    for (size_t i = 0; i <= state.last_stack; i++)
        state.walk.largest_stack_size = MAX(state.walk.largest_stack_size, stacks[i].high - stacks[i].low);
    state.walk.visits = unwinder->visits;
    return state.walk;
}
