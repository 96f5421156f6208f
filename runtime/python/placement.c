/* Finds the native call of the evaluation loop that runs each Python frame. */
#include "base/memory.h"
#include "runtime/python/stack.h"

struct placer {
    const struct python_stack *stack;
    const struct native_stack *native;
    struct placement placement; /* with the calls that show nothing, until the end */
};

static void place(struct placer *placer, size_t call, size_t level)
{
    *APPEND(placer->placement.calls, placer->placement.count) =
        (struct placed_call){&placer->stack->calls[call], level};
}

static void fall_short(struct placer *placer, enum placement_outcome outcome, size_t native_depth)
{
    struct placement *placement = &placer->placement;
    placement->outcome = placement->outcome == PLACED_WHOLE ? outcome : placement->outcome;
    placement->native_depth = MIN(placement->native_depth, native_depth);
}

/* The level of the first call of the evaluation loop from `level` on, or the depth. */
static size_t next_evaluation(const struct native_stack *native, size_t level)
{
    while (level < native->depth && native->roles[level] != NATIVE_EVALUATION)
        level++;
    return level;
}

/* The interpreter's frame, from `level` on, that holds this address; or the depth. */
static size_t find_anchor(const struct native_stack *native, size_t level, uint64_t anchor)
{
    for (; level + 1 < native->depth; level++)
        if (anchor >= native->sps[level] && anchor < native->sps[level + 1] &&
            native->roles[level] != NATIVE_FOREIGN)
            return level;
    return native->depth;
}

static int innermost_first(const void *left, const void *right)
{
    const struct placed_call *a = left, *b = right;
    return COMPARE(a->level, b->level) ?: COMPARE(a->call, b->call);
}

/* A call that has none of its frames yet, or none any more, is the leaf. Those beyond the outermost frame are
 * left by a greenlet's parent. */
static void check_evaluations(struct placer *placer)
{
    const struct native_stack *native = placer->native;
    const struct placed_call *call = placer->placement.calls;
    size_t left = placer->placement.count;
    for (size_t level = next_evaluation(native, 1); level < native->depth;
         level = next_evaluation(native, level + 1)) {
        for (; left > 0 && call->level < level; left--)
            call++;
        if (left > 0 ? call->level != level : placer->placement.count == 0)
            return fall_short(placer, PLACED_INCOMPLETE, level + 1);
    }
}

static void place_by_anchors(struct placer *placer)
{
    const struct python_stack *stack = placer->stack;
    const struct native_stack *native = placer->native;
    size_t level = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct python_call *call = &stack->calls[i];
        bool is_first = i == 0 || call->state != call[-1].state;
        size_t inner = is_first ? 0 : level;
        /* Where the chain was too deep, its last frames have no anchor. */
        if (is_first || call->anchor != call[-1].anchor)
            level = call->anchor ? find_anchor(native, inner, call->anchor)
                                 : next_evaluation(native, inner + !is_first);
        /* A thread state whose frames begin on another stack is in another thread's use. */
        if (level < native->depth || !native->is_whole)
            place(placer, i, level);
        else if (inner < native->depth && !is_first)
            fall_short(placer, PLACED_BROKEN, inner + 1);
    }
    sort(placer->placement.calls, placer->placement.count, sizeof(struct placed_call), innermost_first);
    check_evaluations(placer);
}

/* Up to 3.10, each Python frame has a native call of its own. */
static void place_by_count(struct placer *placer)
{
    const struct python_stack *stack = placer->stack;
    const struct native_stack *native = placer->native;
    size_t evaluations = 0, first = 0, level = next_evaluation(native, 0);
    for (size_t at = level; at < native->depth; at = next_evaluation(native, at + 1))
        evaluations++;
    /* A subinterpreter's thread state may be in another thread's use. */
    while (native->is_whole && stack->count - first > evaluations &&
           stack->calls[first].state + 1 < stack->state_count)
        first++;
    size_t count = stack->count - first;
    if (level == 0 && evaluations == count + 1 && stack->end == CHAIN_WHOLE) {
        level = next_evaluation(native, 1);
        evaluations--;
    }
    /* Without subinterpreters, further calls are those of a greenlet's parent. */
    if (evaluations > count && stack->end == CHAIN_WHOLE && (count == 0 || stack->has_subinterpreters))
        return fall_short(placer, PLACED_INCOMPLETE, level + 1);
    for (size_t i = first, last = 0; i < stack->count; i++, level = next_evaluation(native, level + 1)) {
        if (level >= native->depth && native->is_whole)
            return fall_short(placer, PLACED_BROKEN, last + 1);
        place(placer, i, last = MIN(level, native->depth));
    }
}

struct placement python_stack_place(const struct python_stack *stack, const struct native_stack *native)
{
    struct placer placer = {stack, native, {.native_depth = native->depth}};
    struct placement *placement = &placer.placement;
    if (stack->end != CHAIN_WHOLE)
        placement->outcome = stack->end == CHAIN_BROKEN ? PLACED_BROKEN : PLACED_CUT;
    if (stack->has_anchors)
        place_by_anchors(&placer);
    else
        place_by_count(&placer);
    if (stack->end != CHAIN_WHOLE)
        fall_short(&placer, PLACED_CUT,
                   1 + (placement->count > 0 ? placement->calls[placement->count - 1].level
                                             : next_evaluation(native, 0)));
    size_t count = 0;
    for (size_t i = 0; i < placement->count; i++)
        if (placement->calls[i].call->code &&
            (placement->calls[i].level < placement->native_depth || placement->native_depth == native->depth))
            placement->calls[count++] = placement->calls[i];
    placement->count = count;
    return *placement;
}
