/* Finds the native call of the evaluation loop that runs each Python frame. */
#include "base/clock.h"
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

/* A greenlet's frames end at the library that has started it, and the calls beyond are its parent's. */
static bool follows_foreign_code(const struct native_stack *native, size_t level)
{
    while (level-- > 0 && native->roles[level] == NATIVE_INTERPRETER)
        continue;
    return level < native->depth && native->roles[level] == NATIVE_FOREIGN;
}

/* Each call of the evaluation loop must have frames. Only the leaf may have none yet, or none any more. */
static void check_evaluations(struct placer *placer)
{
    const struct native_stack *native = placer->native;
    const struct placed_call *call = placer->placement.calls;
    size_t left = placer->placement.count;
    for (size_t level = next_evaluation(native, 1); level < native->depth;
         level = next_evaluation(native, level + 1)) {
        for (; left > 0 && call->level < level; left--)
            call++;
        if (left == 0 && placer->placement.count > 0 && follows_foreign_code(native, level))
            return;
        if (left == 0 || call->level != level)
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
}

/* Up to 3.10, each Python frame has a native call of its own, but for a suspended one that throw() has linked
 * in. */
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
    /* The frames that are missing may be the inner ones. */
    if (evaluations > count && stack->end == CHAIN_WHOLE && stack->has_subinterpreters)
        return fall_short(placer, PLACED_INCOMPLETE, level + 1);
    for (size_t i = first, last = 0, surplus = excess(count, evaluations); i < stack->count; i++) {
        if (level >= native->depth && native->is_whole)
            return fall_short(placer, PLACED_BROKEN, last + 1);
        place(placer, i, last = MIN(level, native->depth));
        if (surplus > 0 && !stack->calls[i].is_entry)
            surplus--;
        else
            level = next_evaluation(native, level + 1);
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
    check_evaluations(&placer);
    if (stack->end != CHAIN_WHOLE)
        fall_short(&placer, PLACED_CUT,
                   1 + (placement->count > 0 ? placement->calls[placement->count - 1].level
                                             : next_evaluation(native, 0)));
    placement->holds_gil = stack->holds_gil && !stack->has_subinterpreters;
    for (size_t i = 0; i < placement->count; i++)
        placement->holds_gil |= placement->calls[i].call->holds_gil;
    size_t count = 0;
    for (size_t i = 0; i < placement->count; i++)
        if (placement->calls[i].call->code &&
            (placement->calls[i].level < placement->native_depth || placement->native_depth == native->depth))
            placement->calls[count++] = placement->calls[i];
    placement->count = count;
    return *placement;
}
