#include "unwind/bad_call.h"

#include "arch/instruction.h"
#include "target/target.h"

static bool is_code(struct target_process *process, uint64_t address)
{
    return process->target->query_mapping(process, address, &(struct map_entry){0}) == MAP_CODE;
}

static size_t read_memory(struct target_process *process, uint64_t address, void *buffer, size_t size)
{
    return process->target->read_memory(process->target, process->pid, process->tid, address, buffer, size);
}

bool find_bad_call(const struct walk_state *state, struct unwind_rule *rule)
{
    struct target_process *process = address_space_process(state->space);
    uint64_t pc = state->position.pc;
    struct {
        uint64_t popped, return_address;
    } stack;
    if (!process->target->core || is_code(process, pc) ||
        read_memory(process, state->sp - sizeof stack.popped, &stack, sizeof stack) != sizeof stack)
        return false;
    /* A return to an address that was overwritten leaves that address just below sp, or in the link register.
     */
    if (HAS_LINK_REGISTER) {
        if (!cursor_register(state->unwinder->cursor, RETURN_ADDRESS_COLUMN, &stack.return_address))
            return false;
        stack.popped = stack.return_address =
            cursor_strip_signature(state->unwinder->cursor, stack.return_address);
    }
    if ((stack.popped == pc && pc != 0) || !is_code(process, stack.return_address))
        return false;
    struct nearby_code around = {0};
    read_memory(process, stack.return_address - NEARBY_BYTES, around.bytes, sizeof around.bytes);
    if (!arch_follows_call(&around))
        return false;
    struct rule_answer at_entry = rule_from_layout(frame_layout_at(REGISTER_SP, RETURN_ADDRESS_BYTES, 0));
    *rule = rule_compile(state->unwinder->cursor, &at_entry);
    return true;
}
