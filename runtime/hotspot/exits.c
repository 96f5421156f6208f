#include "runtime/hotspot/exits.h"

#include "arch/hotspot.h"
#include "base/memory.h"
#include "runtime/hotspot/scopes.h"

enum { MOST_INSTRUCTIONS = 8192, MOST_PATHS = 256 };

struct path {
    uint64_t address;
    struct stack_state state;
    struct symbolic moved_return; /* what an adapter has written on top of the stack; or unknown */
};

struct exit_search {
    const struct hotspot_vm *vm;
    const struct hotspot_blob *blob;
    struct code *code;
    struct code_range range;
    uint64_t frame_made;
    struct path *paths; /* still to be run */
    size_t path_count;
    struct intern_table seen;
    int budget;
    struct hotspot_exit exit;
    bool has_exit; /* also one that holds only if no better one is found */
};

/* If the frame `has_record`, the return address lies below `cfa`, and below that the caller's fp. Otherwise
 * both are where the call has left them. */
static struct hotspot_exit exit_by_cfa(const struct stack_state *state, struct symbolic cfa, bool has_record)
{
    if (!has_record)
        return (struct hotspot_exit){stack_state_return_address(state, cfa), cfa,
                                     .fp = state->registers[REGISTER_FP]};
    return (struct hotspot_exit){stack_state_read(state, symbolic_plus(cfa, -WORD_BYTES)), cfa,
                                 .fp = stack_state_read(state, symbolic_plus(cfa, -FRAME_RECORD_BYTES))};
}

struct hotspot_exit hotspot_exit_at(unsigned base, int64_t offset)
{
    struct stack_state state = stack_state_first();
    return exit_by_cfa(&state, symbolic_register(base, offset), true);
}

static struct hotspot_exit exit_without_frame(const struct stack_state *state)
{
    return exit_by_cfa(state, symbolic_plus(state->registers[REGISTER_SP], RETURN_ADDRESS_BYTES), false);
}

struct hotspot_exit hotspot_exit_at_entry(void)
{
    struct stack_state state = stack_state_first();
    return exit_without_frame(&state);
}

static struct hotspot_exit exit_from_whole_frame(const struct exit_search *search,
                                                 const struct stack_state *state)
{
    return exit_by_cfa(state, symbolic_plus(state->registers[REGISTER_SP], search->blob->frame_bytes), true);
}

/* Adapters and the interpreter move the arguments, so they pass the caller's sp in a register. */
static struct hotspot_exit with_sender_sp(const struct exit_search *search, struct hotspot_exit exit,
                                          const struct stack_state *state)
{
    exit.sp = state->registers[arch_hotspot_registers(search->vm->version).sender_sp];
    return exit;
}

/* True if the search is over. */
static bool take_exit(struct exit_search *search, struct hotspot_exit exit, bool is_best)
{
    if (exit.pc.origin < FIRST_REGISTERS || (search->has_exit && !is_best))
        return false;
    search->exit = exit;
    search->has_exit = true;
    return is_best;
}

/* For code that has taken the return address into a register. */
static struct hotspot_exit exit_by_register(const struct stack_state *state, unsigned number)
{
    return (struct hotspot_exit){state->registers[number], state->registers[REGISTER_SP],
                                 .fp = state->registers[REGISTER_FP]};
}

static bool has_just_popped(const struct stack_state *state, int reg)
{
    return reg != NO_REGISTER && state->registers[reg].origin &&
           symbolic_equal(state->registers[reg],
                          symbolic_load(symbolic_plus(state->registers[REGISTER_SP], -WORD_BYTES)));
}

static bool take_computed_jump(struct exit_search *search, const struct path *path, int reg)
{
    const struct stack_state *state = &path->state;
    struct hotspot_exit exit = with_sender_sp(search, exit_without_frame(state), state);
    switch (search->blob->kind) {
    case BLOB_COMPILED: /* a switch. With a link register, it may be a far jump to a stub */
        return !HAS_LINK_REGISTER && take_exit(search, exit_from_whole_frame(search, state), false);
    case BLOB_NATIVE_WRAPPER:
        return take_exit(search, exit_without_frame(state), !HAS_LINK_REGISTER);
    case BLOB_DISPATCH:
        return take_exit(search, exit_without_frame(state), true);
    case BLOB_INTERPRETER: /* without a link register, it returns by a jump to a register */
        if (HAS_LINK_REGISTER)
            return false;
        return take_exit(search, reg == NO_REGISTER ? exit : exit_by_register(state, (unsigned)reg), true);
    case BLOB_ADAPTER:
        exit.pc = path->moved_return.origin ? path->moved_return : exit.pc;
        return take_exit(search, exit, true);
    default: /* returns by a jump, or hands an exception on to the caller */
        reg =
            has_just_popped(state, reg) ? reg : (int)arch_hotspot_registers(search->vm->version).throwing_pc;
        return has_just_popped(state, reg) && take_exit(search, exit_by_register(state, (unsigned)reg), true);
    }
}

/* Such a jump is a tail call. But stubs jump in all manner of states. */
static void take_outward_jump(struct exit_search *search, const struct path *path)
{
    enum blob_kind kind = search->blob->kind;
    /* If a method still has its frame, a link register would lead back into that method. */
    if (kind == BLOB_DISPATCH || kind == BLOB_ADAPTER || (kind == BLOB_COMPILED && !HAS_LINK_REGISTER))
        take_exit(search, exit_without_frame(&path->state), false);
}

static bool is_in_range(const struct exit_search *search, uint64_t address)
{
    return address >= search->range.start && address < search->range.end;
}

static void add_path(struct exit_search *search, const struct path *path, uint64_t address)
{
    struct {
        uint64_t address;
        struct symbolic sp;
    } key = {address, path->state.registers[REGISTER_SP]};
    bool is_new;
    intern(&search->seen, &key, sizeof key, &is_new);
    if (is_new && search->path_count < MOST_PATHS)
        *APPEND(search->paths, search->path_count) = (struct path){address, path->state, path->moved_return};
}

static bool has_record(const struct exit_search *search, uint64_t pc)
{
    return search->blob->kind == BLOB_COMPILED && hotspot_scope_at(search->vm, search->blob, pc);
}

/* A loop without end has nothing else to go by. */
static void note_poll(struct exit_search *search, const struct path *path)
{
    if (search->has_exit || search->blob->kind != BLOB_COMPILED)
        return;
    if (hotspot_is_poll(search->code, path->address) && has_record(search, path->address))
        take_exit(search, exit_from_whole_frame(search, &path->state), false);
}

static bool take_new_frame(struct exit_search *search, const struct stack_state *state)
{
    struct hotspot_exit exit = with_sender_sp(
        search,
        exit_by_cfa(state,
                    symbolic_plus(state->registers[HAS_LINK_REGISTER ? REGISTER_FP : REGISTER_SP],
                                  FRAME_RECORD_BYTES),
                    true),
        state);
    exit.method = state->registers[arch_hotspot_registers(search->vm->version).method];
    return take_exit(search, exit, true);
}

static bool run_path(struct exit_search *search, struct path path)
{
    for (uint64_t next; --search->budget > 0 && is_in_range(search, path.address); path.address = next) {
        if (path.address == search->frame_made)
            return take_new_frame(search, &path.state);
        note_poll(search, &path);
        struct instruction instruction = code_step(search->code, path.address, &path.state);
        enum effect effect = instruction.effect;
        next = path.address + instruction.size;
        /* The simulation keeps no track of a word that is moved from one place on the stack to another. */
        if (!HAS_LINK_REGISTER && effect == EFFECT_STORE && instruction.base == REGISTER_SP &&
            instruction.amount == 0 && instruction.reg != NO_REGISTER &&
            path.state.registers[instruction.reg].loads > 0)
            path.moved_return = path.state.registers[instruction.reg];
        if (effect == EFFECT_RETURN)
            return take_exit(search, exit_without_frame(&path.state), true);
        if (effect == EFFECT_CALL && has_record(search, next))
            return take_exit(search, exit_from_whole_frame(search, &path.state), true);
        /* A call of the next instruction only pushes its address, as in the handler for deoptimization. */
        if (effect == EFFECT_CALL && instruction.target == next)
            return false;
        if (effect == EFFECT_COMPUTED_JUMP)
            return take_computed_jump(search, &path, instruction.reg);
        if ((effect == EFFECT_BRANCH || effect == EFFECT_JUMP) && is_in_range(search, instruction.target))
            add_path(search, &path, instruction.target);
        else if (effect == EFFECT_JUMP)
            take_outward_jump(search, &path);
        if (ends_flow(effect))
            break;
    }
    return false;
}

/* There the return address is yet to be put on the stack. */
static bool is_in_deopt_handler(const struct hotspot_blob *blob, uint64_t pc)
{
    const uint64_t *handlers = blob->nmethod.deopt_handlers;
    return blob->kind == BLOB_COMPILED && (pc - handlers[0] < arch_hotspot_deopt_handler_bytes ||
                                           pc - handlers[1] < arch_hotspot_deopt_handler_bytes);
}

bool hotspot_exit_find(const struct hotspot_vm *vm, const struct hotspot_blob *blob, struct code *code,
                       struct code_range range, uint64_t frame_made, struct code_position position,
                       struct hotspot_exit *exit)
{
    if (is_in_deopt_handler(blob, position.pc))
        return false;
    struct exit_search search = {vm, blob, code, range, frame_made, .budget = MOST_INSTRUCTIONS};
    struct path first = {.state = stack_state_first()};
    if (position.is_return)
        stack_state_pass_call(&first.state);
    add_path(&search, &first, position.pc);
    while (search.path_count > 0 && !run_path(&search, search.paths[--search.path_count]))
        continue;
    free(search.paths);
    intern_clear(&search.seen);
    *exit = search.exit;
    return search.has_exit;
}
