#include "unwind/code/epilogue.h"

#include "base/intern.h"
#include "base/memory.h"
#include "unwind/code/stack_switch.h"

#include <stdlib.h>

enum { NEARBY_INSTRUCTIONS = 96, MAX_INSTRUCTIONS = 20000, MAX_CALLEE_DEPTH = 4 };

/* One way through the code, from the position to `address`. */
struct code_path {
    uint64_t address;
    struct stack_state state;
    /* The return addresses of the last calls that it passed: one made with sp aligned as at the start of the
     * search, and one made with sp a word off. Which of the two is misaligned shows only at the return. */
    uint64_t returned_to[2];
    bool past_dispatch; /* it has taken the code after a computed jump for one of that jump's targets */
};

struct exit_search {
    struct code *code;
    enum epilogue_search how;
    const struct code_range *function; /* if set, the search stays in there, and takes nothing but a return */
    bool stops_at_calls;
    const struct stack_state *first; /* or NULL, where nothing is known of the registers at the start */
    unsigned callee_depth;
    int *budget;                        /* instructions */
    struct code_path *paths, *doubtful; /* still to be run; the doubtful ones are past a call or a dispatch */
    size_t path_count, doubtful_count;
    struct intern_table seen;
    struct frame_signs signs;
    struct frame_layout layout;
    bool has_tail_call; /* `layout` is from a computed jump, and holds unless a return is found */
};

static bool run_search(struct exit_search *search, struct code_position position);

static size_t parity(int64_t offset)
{
    return offset % CALL_ALIGNMENT != 0;
}

static bool is_from_sp_or_fp(struct symbolic value)
{
    return symbolic_is_from(value, FIRST_SP) || symbolic_is_from(value, FIRST_FP);
}

static bool is_new(struct exit_search *search, const struct code_path *path, uint64_t address)
{
    struct {
        uint64_t address;
        struct symbolic sp;
    } key = {address, path->state.registers[REGISTER_SP]};
    bool added;
    intern(&search->seen, &key, sizeof key, &added);
    return added;
}

static void add_path(struct exit_search *search, const struct code_path *path, uint64_t address)
{
    if (!is_new(search, path, address))
        return;
    struct code_path *added = APPEND(search->paths, search->path_count);
    *added = *path;
    added->address = address;
}

static void add_doubtful_path(struct exit_search *search, struct code_path *path, uint64_t address)
{
    path->address = address;
    if (is_new(search, path, address))
        *APPEND(search->doubtful, search->doubtful_count) = *path;
}

static void add_path_after_call(struct exit_search *search, struct code_path *path, uint64_t address)
{
    struct symbolic sp = path->state.registers[REGISTER_SP];
    stack_state_pass_call(&path->state);
    if (symbolic_is_from(sp, FIRST_SP))
        path->returned_to[parity(sp.offsets[0])] = address;
    add_doubtful_path(search, path, address);
}

static bool has_passed_call(const struct code_path *path)
{
    return path->returned_to[0] || path->returned_to[1];
}

static bool keeps_first_fp(const struct code_path *path)
{
    return symbolic_equal(path->state.registers[REGISTER_FP], symbolic_register(REGISTER_FP, 0));
}

/* Whether it has taken the caller's fp from where fp pointed at the start, as in a standard frame whose
 * record is at its top. */
static bool has_left_standard_frame(const struct code_path *path)
{
    return !HAS_LINK_REGISTER && symbolic_equal(path->state.registers[REGISTER_FP],
                                                symbolic_load(symbolic_register(REGISTER_FP, 0)));
}

static bool take_standard_frame(struct exit_search *search, const struct code_path *path)
{
    if (path->past_dispatch)
        return false;
    search->layout = FRAME_POINTER_LAYOUT;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (PRESERVED_REGISTERS >> number & 1)
            search->layout.registers[number] = path->state.registers[number];
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): at most MAX_CALLEE_DEPTH levels */

/* Whether the function before `return_address` may have been called on a misaligned stack: it returns, and so
 * does all that it calls, within this module. */
static bool needs_no_alignment(const struct exit_search *search, uint64_t return_address)
{
    struct instruction call = code_decode(search->code, return_address - DIRECT_CALL_BYTES);
    if (call.effect != EFFECT_CALL || !call.target || search->callee_depth == MAX_CALLEE_DEPTH)
        return false;
    /* The search fails at a jump through the PLT: another module's function is always called aligned. */
    struct exit_search inner = {.code = search->code,
                                .how = SEARCH_TAIL_CALLS,
                                .callee_depth = search->callee_depth + 1,
                                .budget = search->budget};
    return run_search(&inner, (struct code_position){.pc = call.target});
}

/* A path that has passed a call that never returns, such as abort(), has run on into the next function, and
 * must be rejected. The sign is that the call seems to be made on a misaligned stack, which is done only for
 * callees that need no alignment. */
static bool calls_can_return(const struct exit_search *search, const struct code_path *path,
                             int64_t frame_size)
{
    for (size_t odd = 0; odd < 2; odd++)
        if (path->returned_to[odd] && (odd != parity(frame_size) || search->callee_depth > 0) &&
            !needs_no_alignment(search, path->returned_to[odd]))
            return false;
    return true;
}

/* A path that has run on past a call that never returns has lost the link register, and cannot get it back
 * from within the frame. */
static bool has_link_from_frame(const struct frame_layout *layout)
{
    struct symbolic pc = layout->registers[REGISTER_PC], slot = symbolic_address(pc);
    int64_t below_cfa;
    if (symbolic_is_from(layout->cfa, FIRST_SP) && layout->cfa.offsets[0] < 0)
        return false;
    if (pc.loads == 0)
        return pc.offsets[0] == 0 && pc.origin != FIRST_SP;
    if (symbolic_is_from(slot, FIRST_SP) && slot.offsets[0] < 0)
        return false;
    return is_from_sp_or_fp(slot) && (!symbolic_distance(layout->cfa, slot, &below_cfa) || below_cfa > 0);
}

/* Derives the layout from a path that has reached the function's exit. */
static bool derive_layout(struct exit_search *search, const struct code_path *path, int64_t sp_to_cfa)
{
    struct frame_layout layout = {.cfa = symbolic_plus(path->state.registers[REGISTER_SP], sp_to_cfa)};
    bool is_usual = layout.cfa.origin < FIRST_REGISTERS || is_from_sp_or_fp(layout.cfa);
    /* A realigned frame has only a copy of the return address above fp, and keeps the true CFA elsewhere. */
    if (is_usual && has_left_standard_frame(path))
        return take_standard_frame(search, path);
    if (!is_usual && is_in_stack_switch(search->code, path->address))
        return false;
    memcpy(layout.registers, path->state.registers, sizeof layout.registers);
    struct instruction exit =
        HAS_LINK_REGISTER ? code_decode(search->code, path->address) : (struct instruction){0};
    layout.registers[REGISTER_PC] = exit.effect == EFFECT_RETURN && exit.reg != NO_REGISTER
                                        ? path->state.registers[exit.reg]
                                        : stack_state_return_address(&path->state, layout.cfa);
    if (layout.cfa.origin < FIRST_REGISTERS || layout.registers[REGISTER_PC].origin < FIRST_REGISTERS)
        return false;
    int64_t offset = layout.cfa.offsets[0], least = frame_layout_returns_as_called(&layout) ? WORD_BYTES : 0;
    if (HAS_LINK_REGISTER ? !has_link_from_frame(&layout)
                          : symbolic_is_from(layout.cfa, FIRST_SP) &&
                                (offset < least || !calls_can_return(search, path, offset)))
        return false;
    search->layout = layout;
    return true;
}

/* The registers at `address`, in terms of the start of the straight run of instructions that leads there. */
static struct stack_state state_after_block(struct code *code, uint64_t address)
{
    struct stack_state state = stack_state_first();
    for (uint64_t at = code_block_start(code, address); at < address;)
        at += code_step(code, at, &state).size;
    return state;
}

bool copies_sp_to_fp(struct code *code, uint64_t address)
{
    struct instruction move = code_decode(code, address);
    return move.effect == EFFECT_ASSIGN && move.reg == REGISTER_FP && move.source == REGISTER_SP &&
           move.amount == 0;
}

static bool sets_frame_pointer(struct code *code, uint64_t push_address)
{
    struct instruction push = code_decode(code, push_address);
    if (push.effect != EFFECT_PUSH || push.reg != REGISTER_FP)
        return false;
    return copies_sp_to_fp(code, push_address + push.size) &&
           state_after_block(code, push_address).registers[REGISTER_SP].origin != MOVED_SP;
}

/* Where a standard frame is about to be made, the return address is on top of the stack. */
static bool is_at_prologue(const struct exit_search *search, const struct code_path *path)
{
    return !has_passed_call(path) && !search->callee_depth && !search->function &&
           sets_frame_pointer(search->code, path->address);
}

static bool derive_at_linked_jump(struct exit_search *search, const struct code_path *path)
{
    if (search->callee_depth > 0 || search->function)
        return false;
    struct nearby_code around = code_read_nearby(search->code, path->address);
    return derive_layout(search, path,
                         arch_code_pattern(&around, false) == PATTERN_LAZY_BINDING ? LAZY_BINDING_BYTES
                                                                                   : RETURN_ADDRESS_BYTES);
}

/* Whether the jump at `address` comes right after an epilogue, as a tail call does. */
static bool releases_stack_before(struct code *code, uint64_t address)
{
    struct symbolic sp = state_after_block(code, address).registers[REGISTER_SP];
    return !symbolic_is_from(sp, FIRST_SP) || sp.offsets[0] > 0;
}

/* A tail call is an exit. After a switch comes nearly always a case, and after an interpreter's dispatch
 * another handler. A frameless tail call looks like that, but the function after it gives the same layout. */
static bool take_computed_jump(struct exit_search *search, struct code_path *path, uint64_t next)
{
    struct nearby_code around = code_read_nearby(search->code, path->address);
    enum code_pattern pattern = arch_code_pattern(&around, false);
    if (pattern == PATTERN_STUB_JUMP || pattern == PATTERN_LAZY_BINDING)
        return derive_at_linked_jump(search, path);
    if (search->how != SEARCH_TAIL_CALLS && !has_left_standard_frame(path))
        return false;
    if (arch_jumps_through_table(&around)) {
        add_path(search, path, next);
        return false;
    }
    if (pattern == PATTERN_TAIL_CALL || has_left_standard_frame(path) ||
        releases_stack_before(search->code, path->address))
        return !path->past_dispatch && derive_layout(search, path, RETURN_ADDRESS_BYTES);
    /* A link register nearly always holds some return address, so a wrong guess would not show. */
    if (HAS_LINK_REGISTER)
        return false;
    if (!search->has_tail_call)
        search->has_tail_call = derive_layout(search, path, RETURN_ADDRESS_BYTES);
    if (!path->past_dispatch ||
        symbolic_equal(path->state.registers[REGISTER_SP], symbolic_register(REGISTER_SP, 0))) {
        path->past_dispatch = true;
        add_doubtful_path(search, path, next);
    }
    return false;
}

/* True at an exit that gives the layout. */
static bool transfer_control(struct exit_search *search, struct code_path *path,
                             const struct instruction *instruction)
{
    uint64_t next = path->address + instruction->size;
    switch (instruction->effect) {
    case EFFECT_CALL:
        if (!search->stops_at_calls)
            add_path_after_call(search, path, next);
        return false;
    case EFFECT_BRANCH:
    case EFFECT_JUMP:
        add_path(search, path, instruction->target);
        return false;
    case EFFECT_RETURN:
        search->signs.has_callers_fp |= !has_passed_call(path) && keeps_first_fp(path);
        return derive_layout(search, path, RETURN_ADDRESS_BYTES);
    case EFFECT_LINKED_JUMP:
        return derive_at_linked_jump(search, path);
    case EFFECT_COMPUTED_JUMP:
        return take_computed_jump(search, path, next);
    default:
        return false;
    }
}

static bool run_path(struct exit_search *search, struct code_path path)
{
    const struct code_range *within = search->function;
    bool popped_record = false;
    while (--*search->budget > 0 &&
           (!within || (path.address >= within->start && path.address < within->end))) {
        if (is_at_prologue(search, &path))
            return derive_layout(search, &path, RETURN_ADDRESS_BYTES);
        bool has_first_fp = keeps_first_fp(&path);
        struct instruction instruction = code_step(search->code, path.address, &path.state);
        search->signs.addresses_by_fp |= has_first_fp && instruction.base == REGISTER_FP;
        search->signs.has_computed_jump |= instruction.effect == EFFECT_COMPUTED_JUMP;
        /* A plain load does not count: code that walks a list in fp makes one too. */
        popped_record |= has_first_fp && instruction.effect != EFFECT_LOAD && has_left_standard_frame(&path);
        if (transfers_control(instruction.effect)) {
            if (popped_record)
                return (instruction.effect == EFFECT_RETURN &&
                        derive_layout(search, &path, RETURN_ADDRESS_BYTES)) ||
                       take_standard_frame(search, &path);
            if (transfer_control(search, &path, &instruction))
                return true;
            if (instruction.effect != EFFECT_BRANCH)
                return false;
        }
        path.address += instruction.size;
    }
    return false;
}

/* Paths with fewer calls come first, since each call may be one that does not return. */
static bool run_search(struct exit_search *search, struct code_position position)
{
    struct code_path first = {.state = search->first ? *search->first : stack_state_first()};
    if (position.is_return)
        add_path_after_call(search, &first, position.pc);
    else
        add_path(search, &first, position.pc);
    bool found = false;
    for (size_t next_doubtful = 0; !found && *search->budget > 0;) {
        if (search->path_count > 0)
            found = run_path(search, search->paths[--search->path_count]);
        else if (next_doubtful < search->doubtful_count)
            found = run_path(search, search->doubtful[next_doubtful++]);
        else
            break;
    }
    free(search->paths);
    free(search->doubtful);
    intern_clear(&search->seen);
    return found || search->has_tail_call;
}

/* NOLINTEND(misc-no-recursion) */

/* A first state in which each register that has just been set from sp is in terms of sp. False if none has.
 */
static bool relate_to_sp(struct code *code, uint64_t pc, struct stack_state *first)
{
    struct stack_state state = state_after_block(code, pc);
    bool found = false;
    *first = stack_state_first();
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        int64_t distance;
        if (number != REGISTER_SP &&
            symbolic_distance(state.registers[number], state.registers[REGISTER_SP], &distance)) {
            first->registers[number] = symbolic_register(REGISTER_SP, distance);
            found = true;
        }
    }
    return found;
}

static bool find_layout(struct exit_search *search, struct code_position position,
                        struct frame_layout *layout)
{
    if (!position.is_return && !search->function &&
        sets_frame_pointer(search->code, position.pc - PUSH_FP_BYTES)) {
        *layout = frame_layout_at(REGISTER_SP, FRAME_RECORD_BYTES, FRAME_RECORD_BYTES);
        return true;
    }
    struct exit_search again = *search;
    bool found = run_search(search, position);
    /* A word that is read through another register may be one that is yet to be pushed. That shows only in
     * terms of sp. */
    struct stack_state first;
    if (found && !is_from_sp_or_fp(search->layout.cfa) && relate_to_sp(search->code, position.pc, &first)) {
        again.first = &first;
        found = run_search(&again, position);
        search->layout = again.layout;
    }
    *layout = search->layout;
    return found;
}

bool layout_from_epilogue(struct code *code, struct code_position position, enum epilogue_search how,
                          struct frame_layout *layout)
{
    struct exit_search search = {.code = code, .how = how, .budget = &(int){MAX_INSTRUCTIONS}};
    return find_layout(&search, position, layout);
}

bool layout_from_return(struct code *code, struct code_range function, struct code_position position,
                        struct frame_layout *layout)
{
    struct exit_search search = {.code = code, .function = &function, .budget = &(int){MAX_INSTRUCTIONS}};
    return find_layout(&search, position, layout);
}

bool layout_from_nearby_return(struct code *code, struct code_range function, uint64_t pc,
                               struct frame_layout *layout)
{
    struct exit_search search = {
        .code = code, .function = &function, .stops_at_calls = true, .budget = &(int){NEARBY_INSTRUCTIONS}};
    return find_layout(&search, (struct code_position){.pc = pc}, layout);
}

bool layout_and_signs(struct code *code, struct code_position position, struct frame_layout *layout,
                      struct frame_signs *signs)
{
    struct exit_search search = {.code = code, .budget = &(int){MAX_INSTRUCTIONS}};
    bool found = find_layout(&search, position, layout);
    *signs = search.signs;
    signs->has_callers_fp |= has_just_restored_fp(code, position.pc);
    return found;
}

bool has_just_restored_fp(struct code *code, uint64_t pc)
{
    bool restored = false;
    for (uint64_t address = code_block_start(code, pc); address < pc;) {
        struct instruction instruction = code_decode(code, address);
        enum effect effect = instruction.effect;
        if (effect == EFFECT_LEAVE || (instruction.reg == REGISTER_FP && effect != EFFECT_COMPARE))
            restored = effect == EFFECT_LEAVE || effect == EFFECT_POP ||
                       (effect == EFFECT_LOAD && instruction.is_pair);
        address += instruction.size;
    }
    return restored;
}
