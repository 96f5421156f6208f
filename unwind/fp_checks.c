#include "unwind/fp_checks.h"

#include "base/memory.h"

enum { MAX_GENERATED_FRAME_BYTES = 1 << 20, MAX_SEARCHED_FRAME_BYTES = 4096, LOWEST_CODE_ADDRESS = 1 << 16 };

/* Whether any word of the stack from `start` to `end` is an address of code. False if the walk has ended. */
static bool find_code_address(struct walk_state *state, uint64_t start, uint64_t end, bool *found)
{
    *found = false;
    for (uint64_t slot = start, word; slot < end && !*found; slot += WORD_BYTES) {
        enum step_outcome outcome = cursor_read(state->unwinder->cursor, slot, &word);
        if (outcome != STEP_DONE)
            return end_at_failure(state, outcome);
        word = cursor_strip_signature(state->unwinder->cursor, word);
        struct region region;
        if (word < LOWEST_CODE_ADDRESS)
            continue;
        *found = state->cached_only ? address_space_find_cached(state->space, word, &region)
                                    : address_space_find(state->space, word, false, &region);
        /* It may be code that no walk has met, and these frames are not walked again. */
        if (!*found && state->cached_only && state->source == WALK_IN_PLACE)
            return end_walk(state, WALK_NOT_CACHED);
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

bool check_fp(struct walk_state *state, const struct generated_rule *generated)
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

bool check_condition(struct walk_state *state, const struct generated_rule *generated, bool *holds)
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

static bool find_fp_offset(const struct walk_state *state, int64_t *offset)
{
    return state->region.rules && !state->cached_only &&
           rule_cache_fp_offset(state->region.rules, module_position(state), offset);
}

bool derive_fp(struct walk_state *state)
{
    int64_t offset;
    if (!find_fp_offset(state, &offset))
        return false;
    cursor_supply_fp(state->unwinder->cursor, state->sp + (uint64_t)offset);
    state->fp_just_derived = true;
    return true;
}

bool correct_sp(struct walk_state *state, const struct unwind_rule *rule)
{
    struct cursor *cursor = state->unwinder->cursor;
    uint64_t fp;
    int64_t offset;
    if (!rule->compiled || !(rule->traits.by_sp || rule->traits.interrupts))
        return true;
    if (state->cached_only)
        return end_walk(state, WALK_NOT_CACHED);
    if (!cursor_register(cursor, REGISTER_FP, &fp) || !find_fp_offset(state, &offset) ||
        fp - (uint64_t)offset < state->sp)
        return end_walk(state, WALK_NO_RULE);
    if (fp - (uint64_t)offset == state->sp)
        return true;
    state->unwinder->frame_sps[state->walk.depth - 1] = state->sp = fp - (uint64_t)offset;
    return cursor_move(cursor, state->position.pc, state->sp, &fp) || end_walk(state, WALK_NO_RULE);
}

/* Whether a word of the stack from sp to `end` is `value`. `otherwise` if that cannot be told. */
static bool frame_holds(struct walk_state *state, uint64_t end, uint64_t value, bool otherwise)
{
    for (uint64_t slot = state->sp, word; slot != end; slot += WORD_BYTES) {
        if (slot - state->sp >= MAX_SEARCHED_FRAME_BYTES ||
            cursor_read(state->unwinder->cursor, slot, &word) != STEP_DONE)
            return otherwise;
        if (word == value)
            return true;
    }
    return false;
}

/* libgcc has a copy of its own return address in its frame. Once that address has been replaced, the two
 * differ. The fp that it has saved may have been replaced sooner. */
bool check_landing(struct walk_state *state, struct cursor_step step)
{
    state->doubts_fp = true;
    return (frame_holds(state, step.sp - RETURN_ADDRESS_BYTES, step.pc, false) &&
            cursor_register(state->unwinder->cursor, REGISTER_FP, &state->doubtful_fp)) ||
           end_walk(state, WALK_NO_RULE);
}

/* A frame of fixed size can be left by sp instead. */
bool settle_doubtful_fp(struct walk_state *state, struct unwind_rule *rule)
{
    struct cursor *cursor = state->unwinder->cursor;
    uint64_t fp;
    int64_t offset;
    state->doubts_fp = false;
    if (!cursor_register(cursor, REGISTER_FP, &fp) || fp != state->doubtful_fp)
        return true; /* a frame in between has saved its own */
    /* libgcc copies an outer frame's fp from where this frame or one of its callers has saved it. */
    if (!find_fp_offset(state, &offset))
        return !frame_holds(state, fp, fp, true) || check_no_caller_below(state, fp);
    struct rule_answer by_sp =
        rule_from_layout(frame_layout_at(REGISTER_SP, offset + FRAME_RECORD_BYTES, FRAME_RECORD_BYTES));
    rule->compiled = cursor_compile(cursor, &by_sp.program);
    return true;
}
