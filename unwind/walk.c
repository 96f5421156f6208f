#include "unwind/unwind.h"

#include "base/memory.h"
#include "unwind/modules/address_space.h"

#include <stdlib.h>

enum {
    MAX_STACKS = 64, /* that one walk may pass through */
    MAX_SIGNAL_FRAME_BYTES = 1 << 16,
    MAX_FRAME_BYTES = 1 << 30,
    USUAL_STACK_BYTES = 8 << 20,
    STALE_STACK_BYTES = 1 << 20, /* so far below sp lie dead frames, to which a corrupt fp may point */
    MAX_GENERATED_FRAME_BYTES = 1 << 20,
    MAX_SEARCHED_FRAME_BYTES = 4096,
    MAX_FRAMES_AT_ONE_SP = 4,
    LOWEST_CODE_ADDRESS = 1 << 16,
};

struct visited_stack {
    uint64_t low, high;
};

struct walk_state {
    struct address_space *space;
    struct unwinder *unwinder;
    enum walk_source source;
    bool cached_only;
    struct walk walk;
    struct code_position position;
    uint64_t sp;
    struct region region; /* of the last frame; the next is most likely in it too */
    bool fp_just_derived;
    bool met_generated_code;
    bool doubts_fp; /* after a landing: while fp is `doubtful_fp`, it may belong to an outer frame */
    uint64_t doubtful_fp;
    size_t low_sp_depth;          /* of the frame whose sp an interpreter may have lowered, or 0 */
    struct visited_stack *stacks; /* those passed through, MAX_STACKS at most */
    size_t last_stack;
};

struct unwinder *unwinder_create(const struct unwind_host *host)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->host = *host;
    unwinder->cursor = cursor_create();
    module_table_init(&unwinder->modules, &unwinder->host, unwinder->cursor);
    unwinder->frames = reallocate(NULL, MAX_STACK_DEPTH, sizeof *unwinder->frames);
    unwinder->frame_sps = reallocate(NULL, MAX_STACK_DEPTH, sizeof *unwinder->frame_sps);
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    module_table_clear(&unwinder->modules);
    cursor_destroy(unwinder->cursor);
    free(unwinder->frames);
    free(unwinder->frame_sps);
    free(unwinder->visits);
    free(unwinder);
}

void unwinder_close_idle_modules(struct unwinder *unwinder)
{
    module_table_close_idle(&unwinder->modules);
}

/* Returns false, which stops the walk. */
static bool end_walk(struct walk_state *state, enum walk_end end)
{
    /* A derived fp is trusted only if it leads to a true return address. */
    state->walk.end = end == WALK_NO_RULE && state->fp_just_derived ? WALK_NEEDS_REGISTER : end;
    return false;
}

static struct code_position module_position(const struct walk_state *state)
{
    return (struct code_position){state->position.pc - state->region.bias, state->position.is_return};
}

static bool end_at_failure(struct walk_state *state, enum step_outcome outcome)
{
    return end_walk(state, outcome == STEP_LEFT_COPY ? WALK_LEFT_COPY
                           : outcome == STEP_FAILED  ? WALK_NO_RULE
                                                     : WALK_NEEDS_REGISTER);
}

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

/* Whether any word of the stack from `start` to `end` is an address of code. False if the walk has ended. */
static bool find_code_address(struct walk_state *state, uint64_t start, uint64_t end, bool *found)
{
    *found = false;
    for (uint64_t slot = start, word; slot < end && !*found; slot += WORD_BYTES) {
        enum step_outcome outcome = cursor_read(state->unwinder->cursor, slot, &word);
        if (outcome != STEP_DONE)
            return end_at_failure(state, outcome);
        struct region region;
        *found = word >= LOWEST_CODE_ADDRESS &&
                 (state->cached_only ? address_space_find_cached(state->space, word, &region)
                                     : address_space_find(state->space, word, false, &region));
    }
    return true;
}

/* A step by an outer frame's fp would skip callers. Their return addresses would lie between sp and fp. False
 * if the walk has ended. */
static bool check_no_caller_below(struct walk_state *state, uint64_t fp)
{
    bool found = true;
    if (fp - state->sp < MAX_SEARCHED_FRAME_BYTES && !find_code_address(state, state->sp, fp, &found))
        return false;
    return !found || end_walk(state, WALK_NO_RULE);
}

/* False if the walk has ended. */
static bool check_fp(struct walk_state *state, const struct generated_rule *generated)
{
    uint64_t fp;
    if (generated->fp == FP_REFUSED)
        return end_walk(state, WALK_NO_RULE);
    if (!cursor_register(state->unwinder->cursor, REGISTER_FP, &fp))
        return true; /* the step will tell why */
    if (generated->fp == FP_TRUSTED)
        return fp - state->sp < MAX_GENERATED_FRAME_BYTES || end_walk(state, WALK_NO_RULE);
    return check_no_caller_below(state, fp);
}

/* False if the walk has ended. */
static bool check_condition(struct walk_state *state, const struct generated_rule *generated, bool *holds)
{
    struct cursor *cursor = state->unwinder->cursor;
    uint64_t slot = state->sp + (uint64_t)generated->return_slot, fp, saved_fp;
    *holds = generated->condition == RULE_HOLDS;
    if (*holds || generated->condition == RULE_HOLDS_NEVER)
        return true;
    if (generated->condition == RULE_HOLDS_IF_TAKEN_OVER &&
        !(cursor_register(cursor, REGISTER_FP, &fp) && fp > slot &&
          cursor_read(cursor, slot - WORD_BYTES, &saved_fp) == STEP_DONE && saved_fp == fp))
        return true;
    return find_code_address(state, slot, slot + WORD_BYTES, holds);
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
    if (!generated_rules_find(
            rules, (struct generated_query){state->position, sp_may_be_low, state->cached_only}, &generated))
        return end_uncached(state, address);
    *rule = generated.rule;
    if (!accept_frame(state, address, rule))
        return false;
    bool holds;
    if (!check_condition(state, &generated, &holds))
        return false;
    /* The frame that has taken this one over stands for both. */
    state->walk.depth -= holds && generated.condition == RULE_HOLDS_IF_TAKEN_OVER;
    if (generated.may_lower_sp && (!holds || generated.return_slot == NO_RETURN_SLOT))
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
    return accept_frame(state, address, rule);
}

static bool is_root(const struct walk_state *state, const struct unwind_rule *rule)
{
    uint64_t result;
    return rule->traits.kind == RULE_ROOT ||
           (rule->traits.kind == RULE_CLONE_RETURN &&
            cursor_register(state->unwinder->cursor, REGISTER_RESULT, &result) && result == 0);
}

static bool find_fp_offset(const struct walk_state *state, int64_t *offset)
{
    return state->region.rules && !state->cached_only &&
           rule_cache_fp_offset(state->region.rules, module_position(state), offset);
}

static bool derive_fp(struct walk_state *state)
{
    int64_t offset;
    if (!find_fp_offset(state, &offset))
        return false;
    cursor_supply_fp(state->unwinder->cursor, state->sp + (uint64_t)offset);
    state->fp_just_derived = true;
    return true;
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

/* libgcc has a copy of its own return address in its frame. Once that address has been replaced, the two
 * differ. The fp that it has saved may have been replaced sooner. False if the walk has ended. */
__attribute__((noinline)) static bool check_landing(struct walk_state *state, struct cursor_step step)
{
    struct cursor *cursor = state->unwinder->cursor;
    state->doubts_fp = true;
    uint64_t end = MIN(step.sp - RETURN_ADDRESS_BYTES, state->sp + MAX_SEARCHED_FRAME_BYTES), word;
    for (uint64_t slot = state->sp; slot < end; slot += WORD_BYTES)
        if (cursor_read(cursor, slot, &word) == STEP_DONE && word == step.pc)
            return cursor_register(cursor, REGISTER_FP, &state->doubtful_fp) || end_walk(state, WALK_NO_RULE);
    return end_walk(state, WALK_NO_RULE);
}

/* For the first frame that needs fp after a landing. One of fixed size can be left by sp instead. False if
 * the walk has ended. */
__attribute__((noinline)) static bool settle_doubtful_fp(struct walk_state *state, struct unwind_rule *rule)
{
    struct cursor *cursor = state->unwinder->cursor;
    uint64_t fp;
    int64_t offset;
    state->doubts_fp = false;
    if (!cursor_register(cursor, REGISTER_FP, &fp) || fp != state->doubtful_fp)
        return true; /* a frame in between has saved its own */
    if (!find_fp_offset(state, &offset))
        return check_no_caller_below(state, fp);
    struct rule_answer by_sp =
        rule_from_layout(frame_layout_at(REGISTER_SP, offset + FRAME_RECORD_BYTES, FRAME_RECORD_BYTES));
    rule->compiled = cursor_compile(cursor, &by_sp.program);
    return true;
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
    if (rule->traits.lands && !check_landing(state, step))
        return false;
    state->position = (struct code_position){.pc = step.pc, .is_return = !rule->traits.interrupts};
    state->sp = step.sp;
    return true;
}

static struct walk walk_once(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                             enum walk_source source, bool cached_only)
{
    struct unwinder *unwinder = address_space_unwinder(space);
    uint64_t pc = snapshot->registers.pc, sp = snapshot->registers.sp;
    struct visited_stack stacks[MAX_STACKS];
    stacks[0] = (struct visited_stack){sp, sp};
    struct walk_state state = {
        .space = space,
        .unwinder = unwinder,
        .source = source,
        .cached_only = cached_only,
        .walk = {.frames = unwinder->frames, .frame_sps = unwinder->frame_sps, .end = WALK_NO_RULE},
        .position = {.pc = pc},
        .sp = sp,
        .stacks = stacks};
    address_space_begin_walk(space, tid, source == WALK_SNAPSHOT && !cached_only ? snapshot : NULL);
    struct unwind_rule rule;
    if (cursor_begin(unwinder->cursor, address_space_process(space), snapshot, source))
        while (add_frame(&state, &rule) && leave_frame(&state, &rule))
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

/* A snapshot from before an exec can seem to fit the new program, if both have fixed addresses. The sign is
 * that its sp is no longer mapped. Without address randomization there is no sign, so it is dropped too. */
static bool may_predate_exec(const struct address_space *space, const struct walk *walk, uint64_t sp)
{
    if (address_space_changed_after_snapshot(space))
        return FIXED_STACK_TOP - sp < USUAL_STACK_BYTES || address_space_lacks(space, sp);
    return walk->end != WALK_ROOT && address_space_lacks(space, sp);
}

/* The mappings of a process that has ended cannot be read again. A snapshot that does not unwind with them
 * may be from after an exec that we did not see. */
static bool may_follow_exec(const struct address_space *space, const struct walk *walk)
{
    return walk->end != WALK_ROOT && address_space_has_ended(space);
}

struct walk unwind_stack(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                         enum walk_source source)
{
    struct walk walk = walk_once(space, tid, snapshot, source, false);
    /* A module was replaced. A thread that is not running is in the new one, so its walk can be repeated. A
     * snapshot may be from before or after, and is dropped. */
    if (source != WALK_SNAPSHOT && address_space_was_replaced(space))
        walk = walk_once(space, tid, snapshot, source, false);
    if ((walk.depth == 0 && walk.end != WALK_NEEDS_MAPS) || address_space_was_replaced(space) ||
        (source == WALK_SNAPSHOT &&
         (may_predate_exec(space, &walk, snapshot->registers.sp) || may_follow_exec(space, &walk)))) {
        walk.end = WALK_STALE;
        walk.depth = 0;
    }
    return walk;
}

struct walk unwind_cached(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                          enum walk_source source)
{
    return walk_once(space, tid, snapshot, source, true);
}

bool unwind_confirm(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                    const struct code_visit *visits, size_t visit_count)
{
    address_space_begin_walk(space, tid, snapshot);
    for (size_t i = 0; i < visit_count; i++) {
        struct region region;
        if (!address_space_find(space, visits[i].address, i == 0, &region) ||
            region.module != visits[i].module || region.bias != visits[i].bias ||
            address_space_is_unsettled(space, visits[i].address))
            return false;
    }
    return !address_space_was_replaced(space);
}
