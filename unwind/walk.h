/* One walk, from the leaf outwards. For this folder only. */
#pragma once

#include "unwind/modules/address_space.h"
#include "unwind/vm_walker.h"

/* `cached_only` is as in unwind_cached(). */
struct walk walk_once(struct address_space *space, pid_t tid, const struct snapshot *snapshot,
                      enum walk_source source, bool cached_only);

struct visited_stack {
    uint64_t low, high;
};

struct walk_state {
    struct address_space *space;
    struct unwinder *unwinder;
    struct vm_walker *vm; /* or NULL */
    enum walk_source source;
    bool cached_only;
    struct walk walk;
    struct code_position position;
    uint64_t sp;
    struct region region; /* of the last frame; the next is most likely in it too */
    bool fp_just_derived;
    bool met_generated_code;
    uint64_t decoded; /* as in struct generated_query */
    bool doubts_fp;   /* after a landing: while fp is `doubtful_fp`, it may belong to an outer frame */
    uint64_t doubtful_fp;
    size_t low_sp_depth;          /* of the frame whose sp may be higher than the step gave, or 0 */
    struct visited_stack *stacks; /* those passed through, from the leaf's on */
    size_t last_stack;
};

/* For a position in the VM's code: goes on to the next frame that is not. False if the walk has ended. */
bool cross_vm_frames(struct walk_state *state);

/* Returns false, which stops the walk. */
static inline bool end_walk(struct walk_state *state, enum walk_end end)
{
    /* A derived fp is trusted only if it leads to a true return address. */
    state->walk.end = end == WALK_NO_RULE && state->fp_just_derived ? WALK_NEEDS_REGISTER : end;
    return false;
}

static inline struct code_position module_position(const struct walk_state *state)
{
    return (struct code_position){state->position.pc - state->region.bias, state->position.is_return};
}

static inline bool end_at_failure(struct walk_state *state, enum step_outcome outcome)
{
    return end_walk(state, outcome == STEP_LEFT_COPY ? WALK_LEFT_COPY
                           : outcome == STEP_FAILED  ? WALK_NO_RULE
                                                     : WALK_NEEDS_REGISTER);
}
