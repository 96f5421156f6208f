/* Unwind rules for Go's code, from the frame sizes in its table. */
#include "base/memory.h"
#include "runtime/go/table.h"
#include "unwind/code/prologue.h"

#include <stdlib.h>

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, FLAG_ASSEMBLY = 4, MAX_SWITCH_CODE_BYTES = 1024 };

enum go_role {
    GO_ORDINARY,
    GO_ROOT,           /* the outermost function of a goroutine or thread */
    GO_SWITCHES_STACK, /* and comes back */
    GO_LEAVES_STACK,   /* for good: from then on it is the outermost of the system stack */
    GO_INJECTED,       /* the runtime makes it look called from an interrupted instruction */
};

struct go_rules {
    struct rule_source source;
    struct go_table table;
};

static unsigned flags_of(const struct go_table *table, struct go_function function)
{
    return bytes_number_at(function.record, table->layout->function_size - GO_FUNCTION_FLAGS_FROM_END, 1);
}

static enum go_role role_of(const struct go_table *table, struct go_function function)
{
    static const struct {
        const char *name;
        enum go_role role;
    } special[] = {
        {"runtime.mcall", GO_LEAVES_STACK},
        {"runtime.morestack", GO_LEAVES_STACK},
        {"runtime.gogo", GO_LEAVES_STACK},
        {"gogo", GO_LEAVES_STACK},
        {"runtime.clone", GO_LEAVES_STACK},
        {"_rt0_" GOARCH "_linux", GO_ROOT},
        {"_rt0_" GOARCH, GO_ROOT},
        {"runtime.asyncPreempt", GO_INJECTED},
        {"runtime.sigpanic", GO_INJECTED},
        /* Go's own traceback ends there; ours goes on through the signal. */
        {"runtime.sigtramp", GO_ORDINARY},
    };
    for (size_t i = 0; function.name && i < COUNT_OF(special); i++)
        if (strcmp(function.name, special[i].name) == 0)
            return special[i].role;
    unsigned flags = flags_of(table, function);
    return flags & FLAG_TOP_FRAME ? GO_ROOT : flags & FLAG_WRITES_SP ? GO_SWITCHES_STACK : GO_ORDINARY;
}

/* With a link register, a function that leaves its stack has lost its caller at its first call. And the new
 * thread's side of clone, which comes after the other's return, has its sp from the kernel. */
static bool sp_replaced_before(struct code *code, enum go_role role, uint64_t function_start, uint64_t pc)
{
    for (uint64_t address = function_start; address < MIN(pc, function_start + MAX_SWITCH_CODE_BYTES);) {
        struct instruction instruction = code_decode(code, address);
        bool loses_link = instruction.effect == EFFECT_CALL || instruction.effect == EFFECT_RETURN;
        if (replaces_sp(&instruction) || (HAS_LINK_REGISTER && role == GO_LEAVES_STACK && loses_link))
            return true;
        address += instruction.size;
    }
    return false;
}

static bool layout_from_start(struct code *code, struct go_function function, struct code_position position,
                              struct frame_layout *layout)
{
    struct stack_state state;
    return state_from_function_start(code, (struct code_range){function.start, function.end}, position,
                                     &state) &&
           layout_from_state(&state, layout);
}

/* For a function that has moved sp to another stack, and whose caller is on the first one. */
static struct rule_answer rule_across_stacks(struct code *code, struct go_function function,
                                             struct code_position position, int64_t frame_size)
{
    struct rule_answer rule = {.traits = {RULE_STEP, .other_stack = true}};
    struct nearby_code around = code_read_nearby(code, position.pc);
    struct bytes expression = arch_go_switch_expression(&around);
    struct frame_layout layout;
    if (frame_size > 0 && !HAS_LINK_REGISTER)
        cfi_program_from_layout(&rule.program, FRAME_POINTER_LAYOUT);
    else if (position.is_return && expression.size > 0)
        cfi_program_from_expression(&rule.program, expression, frame_size);
    else if (HAS_LINK_REGISTER && layout_from_start(code, function, position, &layout))
        cfi_program_from_layout(&rule.program, layout);
    else
        rule.traits.kind = RULE_NONE;
    return rule;
}

/* `frame_size` is the distance from sp to the return address. */
static struct rule_answer rule_from_frame_size(struct code *code, uint64_t pc, int64_t frame_size)
{
    /* One instruction makes room for the frame, and the next stores the caller's fp in its top word. */
    struct instruction next = code_decode(code, pc);
    bool stores_fp = next.effect == EFFECT_STORE && next.reg == REGISTER_FP && next.base == REGISTER_SP;
    bool has_fp = frame_size > 0 && !(stores_fp && next.amount == frame_size - WORD_BYTES);
    return rule_from_layout(
        frame_layout_at(REGISTER_SP, frame_size + RETURN_ADDRESS_BYTES, has_fp ? FRAME_RECORD_BYTES : 0));
}

/* With a link register, that is saved at the bottom of the frame, and the caller's fp just below. */
static struct rule_answer rule_from_saved_link(struct code *code, struct code_position position,
                                               int64_t frame_size)
{
    struct frame_layout layout = frame_layout_at(REGISTER_SP, frame_size, 0);
    if (frame_size == 0)
        return position.is_return ? (struct rule_answer){.traits.kind = RULE_NONE} : rule_from_layout(layout);
    layout.registers[REGISTER_PC] = symbolic_load(symbolic_register(REGISTER_SP, 0));
    struct instruction next = code_decode(code, position.pc);
    if (next.effect != EFFECT_STORE || next.reg != REGISTER_FP)
        layout.registers[REGISTER_FP] = symbolic_load(symbolic_register(REGISTER_SP, -WORD_BYTES));
    return rule_from_layout(layout);
}

/* The runtime has put the link register on the stack, and the interrupted pc in its place. */
static struct rule_answer rule_from_injected_link(struct code *code, uint64_t pc, int64_t frame_size)
{
    struct rule_answer rule = {.traits = {RULE_STEP, .by_sp = true}};
    /* At its end, asyncPreempt releases that word together with its frame. */
    if (frame_size <= 0 || code_decode(code, pc).effect == EFFECT_COMPUTED_JUMP)
        rule.traits.kind = RULE_NONE;
    cfi_program_from_interruption(&rule.program, frame_size + CALL_ALIGNMENT, -frame_size - CALL_ALIGNMENT,
                                  -CALL_ALIGNMENT);
    return rule;
}

static struct rule_answer rule_with_link_register(const struct go_table *table, struct go_function function,
                                                  struct code *code, struct code_position position,
                                                  int64_t frame_size)
{
    if (role_of(table, function) == GO_INJECTED)
        return rule_from_injected_link(code, position.pc, frame_size);
    /* Assembly that C calls makes its frames as C does. */
    struct frame_layout layout;
    if (flags_of(table, function) & FLAG_ASSEMBLY && frame_size > 0 &&
        layout_from_start(code, function, position, &layout))
        return rule_from_layout(layout);
    return rule_from_saved_link(code, position, frame_size);
}

static bool find_rule(struct rule_source *source, struct code *code, struct code_position position,
                      struct rule_answer *rule)
{
    const struct go_table *table = &((struct go_rules *)source)->table;
    uint64_t address = position.pc - position.is_return;
    struct go_function function = go_function_at(table, address);
    int64_t frame_size =
        go_value_at(table, go_u32(function.record, GO_FUNCTION_FRAME_SIZES), address - function.start);
    if (frame_size < 0)
        return false;
    enum go_role role = role_of(table, function);
    bool has_switched = (role == GO_SWITCHES_STACK || role == GO_LEAVES_STACK) &&
                        sp_replaced_before(code, role, function.start, position.pc);
    struct nearby_code around = code_read_nearby(code, position.pc);
    if (role != GO_ROOT && position.is_return && !arch_follows_call(&around))
        *rule = (struct rule_answer){.traits.kind = RULE_NO_CALL};
    else if (role == GO_ROOT || (has_switched && role == GO_LEAVES_STACK))
        *rule = (struct rule_answer){.traits.kind = RULE_ROOT};
    else if (has_switched)
        *rule = rule_across_stacks(code, function, position, frame_size);
    else if (HAS_LINK_REGISTER)
        *rule = rule_with_link_register(table, function, code, position, frame_size);
    else
        *rule = rule_from_frame_size(code, position.pc, frame_size);
    rule->traits.interrupts = role == GO_INJECTED;
    return true;
}

static void destroy(struct rule_source *source)
{
    free(source);
}

struct rule_source *go_open_rules(const struct elf_file *file)
{
    struct go_rules rules = {.source = {.find = find_rule, .destroy = destroy}};
    return go_table_open(file, &rules.table) ? duplicate(&rules, sizeof rules) : NULL;
}
