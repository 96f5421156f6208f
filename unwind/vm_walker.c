#include "unwind/vm_walker.h"

#include "unwind/walk.h"

bool vm_walk_read(struct walk_state *state, uint64_t stack_address, uint64_t *word)
{
    enum step_outcome outcome = cursor_read(state->unwinder->cursor, stack_address, word);
    return outcome == STEP_DONE || end_at_failure(state, outcome);
}

bool vm_walk_add(struct walk_state *state, struct frame frame, uint64_t sp)
{
    if (state->walk.depth == MAX_STACK_DEPTH)
        return end_walk(state, WALK_TOO_DEEP);
    state->fp_just_derived = false;
    state->stacks[state->last_stack].high = sp;
    state->unwinder->frame_sps[state->walk.depth] = sp;
    state->unwinder->frames[state->walk.depth++] = frame;
    return true;
}

bool vm_walk_register(struct walk_state *state, unsigned dwarf_number, uint64_t *value)
{
    return cursor_register(state->unwinder->cursor, dwarf_number, value);
}

uint64_t vm_walk_strip_signature(const struct walk_state *state, uint64_t return_address)
{
    return cursor_strip_signature(state->unwinder->cursor, return_address);
}

size_t vm_walk_depth(const struct walk_state *state)
{
    return state->walk.depth;
}

bool vm_walk_end(struct walk_state *state, enum walk_end end)
{
    return end_walk(state, end);
}

bool cross_vm_frames(struct walk_state *state)
{
    struct vm_position position = {state->position, .sp = state->sp};
    position.has_fp = vm_walk_register(state, REGISTER_FP, &position.fp);
    if (!state->vm->cross(state->vm, state, &position))
        return false;
    state->walk.end = WALK_NO_RULE;
    state->position = position.code;
    state->sp = position.sp;
    return cursor_move(state->unwinder->cursor, position.code.pc, position.sp,
                       position.has_fp ? &position.fp : NULL) ||
           end_walk(state, WALK_NO_RULE);
}
