#include "unwind/code/epilogue.h"

#include "base/intern.h"
#include "base/memory.h"

#include <stdlib.h>

enum { NEARBY_INSTRUCTIONS = 96, MAX_INSTRUCTIONS = 20000, MAX_CALLEE_DEPTH = 4 };

#define STANDARD_FP_SLOT ((struct relative){FROM_FIRST_FP, 0})

/* One way through the code, from the position to `address`. */
struct code_path {
    uint64_t address;
    struct stack_state state;
    struct relative restored_from; /* the slot from which it popped the caller's fp */
    struct relative stored_at;     /* where it put fp without a push */
    /* The return addresses of the last calls that it passed: one made with sp aligned as at the start of the
     * search, and one made with sp a word off. Which of the two is misaligned shows only at the return. */
    uint64_t returned_to[2];
};

struct exit_search {
    struct code *code;
    enum epilogue_search how;
    unsigned callee_depth;
    int *budget;                          /* instructions */
    struct code_path *paths, *after_call; /* still to be run */
    size_t path_count, after_call_count;
    struct intern_table seen;
    struct frame_layout layout;
};

static bool run_search(struct exit_search *search, struct code_position position);

static size_t parity(int64_t offset)
{
    return offset % CALL_ALIGNMENT != 0;
}

static void add_path(struct exit_search *search, struct code_path path, uint64_t address, bool after_call)
{
    uint64_t key[] = {address, path.state.sp.origin,
                      path.state.sp.origin ? (uint64_t)path.state.sp.offset : 0};
    bool added;
    intern(&search->seen, key, sizeof key, &added);
    path.address = address;
    if (after_call && path.state.sp.origin == FROM_FIRST_SP)
        path.returned_to[parity(path.state.sp.offset)] = address;
    if (added && after_call)
        *APPEND(search->after_call, search->after_call_count) = path;
    else if (added)
        *APPEND(search->paths, search->path_count) = path;
}

/* NOLINTBEGIN(misc-no-recursion): at most MAX_CALLEE_DEPTH levels */

/* Whether a compiler may have called the function before `return_address` on a misaligned stack: it returns,
 * and so does all that it calls, within this module. */
static bool needs_no_alignment(const struct exit_search *search, uint64_t return_address)
{
    struct instruction call = code_decode(search->code, return_address - DIRECT_CALL_BYTES);
    if (call.effect != EFFECT_CALL || !call.target || search->callee_depth == MAX_CALLEE_DEPTH)
        return false;
    /* The search fails at a jump through the PLT: another module's function is always called aligned. */
    struct exit_search inner = {.code = search->code,
                                .how = SEARCH_RETURNS,
                                .callee_depth = search->callee_depth + 1,
                                .budget = search->budget};
    return run_search(&inner, (struct code_position){.pc = call.target});
}

/* Derives the layout from a path that has reached the function's exit.
 *
 * A path that has passed a call that never returns, such as abort(), has run on into the next function, and
 * must be rejected. The sign is that the call seems to be made on a misaligned stack, which compilers do only
 * for callees that need no alignment. */
static bool derive_layout(struct exit_search *search, const struct code_path *path, int64_t sp_to_cfa)
{
    struct relative sp = path->state.sp, saved = path->restored_from;
    if (relative_equal(saved, STANDARD_FP_SLOT)) {
        search->layout = FRAME_POINTER_LAYOUT;
        return true;
    }
    int64_t offset = sp.offset + sp_to_cfa;
    if (!sp.origin || offset < RETURN_ADDRESS_BYTES || path->state.fp_slot.origin ||
        (saved.origin && saved.origin != sp.origin))
        return false;
    for (size_t odd = 0; odd < 2 && sp.origin == FROM_FIRST_SP; odd++)
        if (path->returned_to[odd] && (odd != parity(offset) || search->callee_depth > 0) &&
            !needs_no_alignment(search, path->returned_to[odd]))
            return false;
    search->layout = (struct frame_layout){.base = sp.origin == FROM_FIRST_SP ? REGISTER_SP : REGISTER_FP,
                                           .offset = offset,
                                           .fp_saved = saved.origin ? offset - saved.offset : 0};
    return true;
}

static bool sets_frame_pointer(struct code *code, uint64_t push_address)
{
    struct instruction push = code_decode(code, push_address);
    if (push.effect != EFFECT_PUSH_FP)
        return false;
    struct instruction move = code_decode(code, push_address + push.size);
    return move.effect == EFFECT_FP_FROM_SP && move.amount == 0;
}

static bool derive_at_linked_jump(struct exit_search *search, const struct code_path *path)
{
    if (search->callee_depth > 0)
        return false;
    struct nearby_code around = code_read_nearby(search->code, path->address);
    return derive_layout(search, path,
                         arch_code_pattern(&around, false) == PATTERN_LAZY_BINDING ? LAZY_BINDING_BYTES
                                                                                   : RETURN_ADDRESS_BYTES);
}

/* A tail call is an exit. For a switch, go on with the next instruction, which is nearly always a case. */
static bool take_computed_jump(struct exit_search *search, const struct code_path *path, uint64_t next)
{
    bool left_frame = relative_equal(path->restored_from, STANDARD_FP_SLOT);
    if (search->how != SEARCH_TAIL_CALLS && !left_frame)
        return false;
    struct nearby_code around = code_read_nearby(search->code, path->address);
    if (!arch_jumps_through_table(&around))
        return derive_layout(search, path, RETURN_ADDRESS_BYTES);
    add_path(search, *path, next, false);
    return false;
}

/* After a pop of fp: records the slot, unless this path filled it itself. True if fp pointed to that slot at
 * the start of the search, as in a standard frame. */
static bool note_restored_fp(struct code_path *path, const struct stack_state *before)
{
    struct relative slot = {path->state.sp.origin, path->state.sp.offset - WORD_BYTES};
    if ((before->fp_slot.origin && !path->state.fp_slot.origin) ||
        (slot.origin && relative_equal(slot, path->stored_at)))
        return false;
    path->restored_from = slot;
    return relative_equal(slot, STANDARD_FP_SLOT);
}

static bool run_path(struct exit_search *search, struct code_path path)
{
    while (--*search->budget > 0) {
        struct stack_state before = path.state;
        bool called = path.returned_to[0] || path.returned_to[1];
        if (!called && !search->callee_depth && sets_frame_pointer(search->code, path.address))
            return derive_layout(search, &path, RETURN_ADDRESS_BYTES);
        struct instruction instruction = code_step(search->code, path.address, &path.state);
        uint64_t next = path.address + instruction.size;
        switch (instruction.effect) {
        case EFFECT_STORE_FP:
            path.stored_at = (struct relative){before.sp.origin, before.sp.offset + instruction.amount};
            break;
        case EFFECT_LOAD_FP_FROM_FP:
            /* V8 leaves a frame this way. Code that only walks a list in fp pops it later, which corrects
             * this. */
            if (relative_equal(before.fp, STANDARD_FP_SLOT))
                path.restored_from = STANDARD_FP_SLOT;
            break;
        case EFFECT_POP_FP:
        case EFFECT_LEAVE:
            if (note_restored_fp(&path, &before))
                return derive_layout(search, &path, RETURN_ADDRESS_BYTES);
            break;
        case EFFECT_CALL:
            if (search->how != SEARCH_NEARBY)
                add_path(search, path, next, true);
            return false;
        case EFFECT_BRANCH:
        case EFFECT_JUMP:
            add_path(search, path, instruction.target, false);
            break;
        case EFFECT_RETURN:
            return derive_layout(search, &path, RETURN_ADDRESS_BYTES);
        case EFFECT_LINKED_JUMP:
            return search->how != SEARCH_NEARBY && derive_at_linked_jump(search, &path);
        case EFFECT_COMPUTED_JUMP:
            return take_computed_jump(search, &path, next);
        default:
            break;
        }
        if (ends_flow(instruction.effect))
            return false;
        path.address = next;
    }
    return false;
}

/* Paths with fewer calls come first, since each call may be one that does not return. */
static bool run_search(struct exit_search *search, struct code_position position)
{
    add_path(search, (struct code_path){.state = FIRST_STACK_STATE}, position.pc, position.is_return);
    bool found = false;
    for (size_t next_after_call = 0; !found && *search->budget > 0;) {
        if (search->path_count > 0)
            found = run_path(search, search->paths[--search->path_count]);
        else if (next_after_call < search->after_call_count)
            found = run_path(search, search->after_call[next_after_call++]);
        else
            break;
    }
    free(search->paths);
    free(search->after_call);
    intern_clear(&search->seen);
    return found;
}

/* NOLINTEND(misc-no-recursion) */

bool layout_from_epilogue(struct code *code, struct code_position position, enum epilogue_search how,
                          struct frame_layout *layout)
{
    if (!position.is_return && sets_frame_pointer(code, position.pc - PUSH_FP_BYTES)) {
        *layout = (struct frame_layout){REGISTER_SP, FRAME_RECORD_BYTES, FRAME_RECORD_BYTES};
        return true;
    }
    int budget = how == SEARCH_NEARBY ? NEARBY_INSTRUCTIONS : MAX_INSTRUCTIONS;
    struct exit_search search = {.code = code, .how = how, .budget = &budget};
    if (!run_search(&search, position))
        return false;
    *layout = search.layout;
    return true;
}
