#include "unwind/cfi_program.h"

#include "arch/registers.h"
#include "base/scope.h"
#include "unwind/cfi_row.h"

#include <dwarf.h>

/* Expressions can name only the first 32 registers. */
enum { LAST_BASE_OPERATION = DW_OP_breg0 + (REGISTER_COUNT < 32 ? REGISTER_COUNT : 32) - 1 };

/* A program that has outgrown its room shows that by its size. */
static void put_byte(struct cfi_program *program, unsigned byte)
{
    if (program->size < MAX_PROGRAM_BYTES)
        program->instructions[program->size] = (unsigned char)byte;
    program->size++;
}

static void begin_program(struct cfi_program *program, bool has_pc_column)
{
    program->size = 0;
    program->has_pc_column = has_pc_column;
}

/* As a signed LEB128. For a number that is not negative, that is a valid unsigned one too. */
static void put_number(struct cfi_program *program, int64_t number)
{
    for (; number >= 0x40 || number < -0x40; number >>= 7)
        put_byte(program, (number & 0x7f) | 0x80);
    put_byte(program, number & 0x7f);
}

static void put_operation(struct cfi_program *program, unsigned opcode, int64_t operand)
{
    put_byte(program, opcode);
    put_number(program, operand);
}

/* The sum wraps round, so this can subtract too. */
static void put_addition(struct cfi_program *program, uint64_t number)
{
    put_byte(program, DW_OP_plus_uconst);
    for (; number >= 0x80; number >>= 7)
        put_byte(program, (number & 0x7f) | 0x80);
    put_byte(program, (unsigned)number);
}

static void put_block(struct cfi_program *program, struct bytes block)
{
    put_number(program, (int64_t)block.size);
    for (size_t i = 0; i < block.size; i++)
        put_byte(program, block.at[i]);
}

static void put_cfa(struct cfi_program *program, unsigned base, int64_t offset)
{
    put_operation(program, DW_CFA_def_cfa_sf, base);
    put_number(program, offset);
}

static void put_saved_at(struct cfi_program *program, unsigned column, int64_t offset_from_cfa)
{
    put_operation(program, DW_CFA_offset_extended_sf, column);
    put_number(program, offset_from_cfa);
}

/* The return address is where the call has left it: on the stack, or else in its register. */
static void put_usual_return(struct cfi_program *program)
{
    if (!HAS_LINK_REGISTER)
        put_saved_at(program, RETURN_ADDRESS_COLUMN, -RETURN_ADDRESS_BYTES);
}

/* Jumps can loop, and a division can trap. No compiler describes a frame with either, so they are refused. */
static bool put_expression(struct cfi_program *program, const Dwarf_Op *operations, size_t count)
{
    struct cfi_program block = {0};
    for (const Dwarf_Op *operation = operations; operation < operations + count; operation++) {
        switch (operation->atom) {
        case DW_OP_const1u ... DW_OP_consts:
            /* libunwind 1.3 does not read the operand of DW_OP_consts or DW_OP_constu. */
            put_byte(&block, DW_OP_lit0);
            put_addition(&block, operation->number);
            break;
        case DW_OP_plus_uconst:
            put_addition(&block, operation->number);
            break;
        case DW_OP_breg0 ... LAST_BASE_OPERATION:
            /* libunwind would give the pc for it. */
            if (HAS_LINK_REGISTER && operation->atom == DW_OP_breg0 + RETURN_ADDRESS_COLUMN)
                return false;
            put_operation(&block, operation->atom, (int64_t)operation->number);
            break;
        case DW_OP_pick:
        case DW_OP_deref_size:
            put_byte(&block, operation->atom);
            put_byte(&block, (unsigned)operation->number);
            break;
        case DW_OP_deref:
        case DW_OP_dup ... DW_OP_over:
        case DW_OP_swap:
        case DW_OP_rot:
        case DW_OP_and:
        case DW_OP_minus:
        case DW_OP_mul ... DW_OP_plus:
        case DW_OP_shl ... DW_OP_xor:
        case DW_OP_eq ... DW_OP_ne:
        case DW_OP_lit0 ... DW_OP_lit31:
            put_byte(&block, operation->atom);
            break;
        default:
            return false;
        }
    }
    if (count == 0 || block.size > MAX_PROGRAM_BYTES)
        return false;
    put_block(program, (struct bytes){.at = block.instructions, .size = block.size});
    return true;
}

static void put_symbolic(struct cfi_program *program, struct symbolic value)
{
    Dwarf_Op operations[1 + 2 * MAX_LOADS] = {
        {.atom = (uint8_t)(DW_OP_breg0 + value.origin - FIRST_REGISTERS),
         .number = (Dwarf_Word)value.offsets[0]}};
    size_t count = 1;
    for (unsigned load = 1; load <= value.loads; load++) {
        operations[count++] = (Dwarf_Op){.atom = DW_OP_deref};
        operations[count++] =
            (Dwarf_Op){.atom = DW_OP_plus_uconst, .number = (Dwarf_Word)value.offsets[load]};
    }
    /* Address 0 fails the step. */
    if (!put_expression(program, operations, count))
        put_expression(program, &(Dwarf_Op){.atom = DW_OP_lit0}, 1);
}

/* On aarch64, libunwind takes a DW_CFA_val_expression for an undefined register. */
static void put_link(struct cfi_program *program, struct symbolic value)
{
    if (value.loads == 0) {
        put_operation(program, DW_CFA_register, RETURN_ADDRESS_COLUMN);
        put_number(program, value.origin - FIRST_REGISTERS);
    } else {
        put_operation(program, DW_CFA_expression, RETURN_ADDRESS_COLUMN);
        put_symbolic(program, symbolic_address(value));
    }
}

/* libunwind evaluates an expression at once, and fails the step for a register that is not known. So a saved
 * register is given up where its place depends on a third one. */
static void put_register(struct cfi_program *program, const struct frame_layout *layout, unsigned column)
{
    bool is_pc = column == RETURN_ADDRESS_COLUMN, is_preserved = PRESERVED_REGISTERS >> column & 1;
    struct symbolic value = layout->registers[is_pc ? REGISTER_PC : column], slot = symbolic_address(value);
    int64_t offset;
    if (symbolic_equal(value, symbolic_register(column, 0)) || column == REGISTER_SP)
        return;
    if (symbolic_distance(slot, layout->cfa, &offset)) {
        put_saved_at(program, column, offset);
    } else if (is_pc && HAS_LINK_REGISTER) {
        put_link(program, value);
    } else if (is_preserved && (slot.origin == FIRST_SP || slot.origin == layout->cfa.origin ||
                                slot.origin == FIRST_REGISTERS + column)) {
        put_operation(program, DW_CFA_expression, column);
        put_symbolic(program, slot);
    } else if (is_pc) {
        put_operation(program, DW_CFA_val_expression, column);
        put_symbolic(program, value);
    } else if (is_preserved && value.origin >= FIRST_REGISTERS && value.loads == 0 && value.offsets[0] == 0) {
        put_operation(program, DW_CFA_register, column);
        put_number(program, value.origin - FIRST_REGISTERS);
    } else if (is_preserved) {
        put_operation(program, DW_CFA_undefined, column);
    }
}

void cfi_program_from_layout(struct cfi_program *program, struct frame_layout layout)
{
    begin_program(program, false);
    if (layout.cfa.loads == 0) {
        put_cfa(program, layout.cfa.origin - FIRST_REGISTERS, layout.cfa.offsets[0]);
    } else {
        put_byte(program, DW_CFA_def_cfa_expression);
        put_symbolic(program, layout.cfa);
    }
    for (unsigned column = 0; column <= RETURN_ADDRESS_COLUMN; column++)
        put_register(program, &layout, column);
}

bool cfi_program_keep_registers(struct cfi_program *program)
{
    for (unsigned column = 0; column < REGISTER_COUNT; column++)
        if (PRESERVED_REGISTERS >> column & 1)
            put_operation(program, DW_CFA_same_value, column);
    return program->size <= MAX_PROGRAM_BYTES;
}

void cfi_program_from_expression(struct cfi_program *program, struct bytes expression, int64_t frame_size)
{
    struct cfi_program block = {.size = expression.size};
    memcpy(block.instructions, expression.at, expression.size);
    put_addition(&block, (uint64_t)frame_size);
    begin_program(program, false);
    put_byte(program, DW_CFA_def_cfa_expression);
    put_block(program, (struct bytes){.at = block.instructions, .size = block.size});
    put_saved_at(program, RETURN_ADDRESS_COLUMN, -frame_size - RETURN_ADDRESS_BYTES);
}

void cfi_program_from_interruption(struct cfi_program *program, int64_t sp_to_cfa, int64_t pc, int64_t link)
{
    begin_program(program, true);
    put_cfa(program, REGISTER_SP, sp_to_cfa);
    put_saved_at(program, RETURN_ADDRESS_COLUMN, link);
    put_saved_at(program, REGISTER_PC, pc);
}

static Dwarf_Op signal_frame_slot(unsigned column)
{
    return (Dwarf_Op){.atom = DW_OP_breg0 + REGISTER_SP, .number = arch_signal_frame_offset(column)};
}

void cfi_program_for_signal_frame(struct cfi_program *program)
{
    begin_program(program, true);
    put_byte(program, DW_CFA_def_cfa_expression);
    put_expression(program, (Dwarf_Op[]){signal_frame_slot(REGISTER_SP), {.atom = DW_OP_deref}}, 2);
    for (unsigned column = 0; column < REGISTER_COUNT; column++) {
        put_operation(program, DW_CFA_expression, column);
        put_expression(program, (Dwarf_Op[]){signal_frame_slot(column)}, 1);
    }
}

static bool put_cfa_rule(struct cfi_program *program, const Dwarf_Op *operations, size_t count)
{
    if (count == 1 && operations->atom == DW_OP_bregx) {
        put_cfa(program, (unsigned)operations->number, (int64_t)operations->number2);
        return operations->number == REGISTER_SP ? (int64_t)operations->number2 >= 0
                                                 : operations->number < REGISTER_COUNT;
    }
    put_byte(program, DW_CFA_def_cfa_expression);
    return put_expression(program, operations, count);
}

/* A register's rule. libdw gives each kind as a location description. */
struct column_rule {
    enum {
        COLUMN_BAD,
        COLUMN_SAME,
        COLUMN_UNDEFINED,
        COLUMN_REGISTER,
        COLUMN_OFFSET,
        COLUMN_EXPRESSION
    } kind;
    bool is_value;              /* and not the address at which the value is kept */
    int64_t number;             /* the register, or the offset from the CFA */
    const Dwarf_Op *operations; /* of an expression, which starts with the CFA on its stack */
    size_t count;
};

static struct column_rule read_column(Dwarf_Frame *row, unsigned column, Dwarf_Op room[3])
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(row, (int)column, room, &operations, &count) != 0)
        return (struct column_rule){.kind = COLUMN_BAD};
    /* libdw gives an empty expression, which no compiler writes, just like an undefined register. */
    if (count == 0)
        return (struct column_rule){.kind = operations ? COLUMN_UNDEFINED : COLUMN_SAME};
    if (count == 1 && operations->atom == DW_OP_regx && operations->number < REGISTER_COUNT)
        return (struct column_rule){COLUMN_REGISTER, .number = (int64_t)operations->number};
    if (operations->atom != DW_OP_call_frame_cfa)
        return (struct column_rule){.kind = COLUMN_BAD};
    bool is_value = operations[count - 1].atom == DW_OP_stack_value;
    operations++;
    count -= 1 + is_value;
    if (count == 0 || (count == 1 && operations->atom == DW_OP_plus_uconst))
        return (struct column_rule){COLUMN_OFFSET, is_value,
                                    .number = count ? (int64_t)operations->number : 0};
    return (struct column_rule){COLUMN_EXPRESSION, is_value, .operations = operations, .count = count};
}

static bool put_column(struct cfi_program *program, unsigned column, struct column_rule rule)
{
    /* libunwind takes the CFA for the caller's sp, which is wrong in the middle of a longjmp. */
    if (column == REGISTER_SP)
        return rule.kind != COLUMN_REGISTER && (rule.kind != COLUMN_OFFSET || rule.is_value);
    /* libunwind does not know DW_CFA_val_offset. */
    if (rule.kind == COLUMN_UNDEFINED || (rule.kind == COLUMN_OFFSET && rule.is_value)) {
        put_operation(program, DW_CFA_undefined, column);
        return column != RETURN_ADDRESS_COLUMN;
    }
    if (rule.kind == COLUMN_EXPRESSION) {
        put_operation(program, rule.is_value ? DW_CFA_val_expression : DW_CFA_expression, column);
        return put_expression(program, rule.operations, rule.count);
    }
    if (rule.kind == COLUMN_REGISTER) {
        put_operation(program, DW_CFA_register, column);
        put_number(program, rule.number);
    } else if (rule.kind == COLUMN_OFFSET) {
        put_saved_at(program, column, rule.number);
    } else if (column == RETURN_ADDRESS_COLUMN) {
        put_usual_return(program);
    }
    return rule.kind != COLUMN_BAD;
}

/* Old versions of glibc wait for a lock in a stub outside its function. The stub's row gives the way back as
 * a distance from the pc. */
static bool is_relative_to_pc(struct column_rule rule)
{
    return rule.kind == COLUMN_EXPRESSION && rule.is_value &&
           rule.operations->atom == DW_OP_breg0 + REGISTER_PC;
}

enum cfi_outcome cfi_program_from_fde(struct cfi_program *program, const struct fde *fde, uint64_t address,
                                      struct cfi_summary *summary)
{
    *summary = (struct cfi_summary){0};
    SCOPED(cfi_row_clear) struct cfi_row row = cfi_row_read(fde, address);
    if (!row.frame || dwarf_frame_info(row.frame, NULL, NULL, NULL) != RETURN_ADDRESS_COLUMN)
        return CFI_UNUSABLE;
    Dwarf_Op room[3];
    struct column_rule return_address = read_column(row.frame, RETURN_ADDRESS_COLUMN, room);
    if (return_address.kind == COLUMN_UNDEFINED)
        return CFI_ROOT;
    enum cfi_outcome outcome = is_relative_to_pc(return_address) ? CFI_JUMP : CFI_STEP;
    Dwarf_Op *cfa;
    size_t count;
    if (dwarf_frame_cfa(row.frame, &cfa, &count) != 0 || count == 0)
        return CFI_NO_CFA;
    begin_program(program, false);
    bool usable = put_cfa_rule(program, cfa, count);
    if (count == 1 && cfa->atom == DW_OP_bregx && cfa->number == REGISTER_SP &&
        (HAS_LINK_REGISTER ||
         (return_address.kind == COLUMN_OFFSET && return_address.number == -RETURN_ADDRESS_BYTES))) {
        summary->sp_to_cfa = (int64_t)cfa->number2;
        summary->by_sp = HAS_LINK_REGISTER || summary->sp_to_cfa != 0;
    }
    summary->saves_link_above_cfa = return_address.kind == COLUMN_OFFSET && return_address.number >= 0;
    summary->returns_by_link = HAS_LINK_REGISTER && return_address.kind == COLUMN_SAME;
    for (unsigned column = 0; usable && column < REGISTER_COUNT; column++) {
        struct column_rule rule = read_column(row.frame, column, room);
        summary->saved |= (uint64_t)(rule.kind == COLUMN_OFFSET) << column;
        summary->finds_fp_by_fp |= column == REGISTER_FP && rule.kind == COLUMN_EXPRESSION &&
                                   rule.operations->atom == DW_OP_breg0 + REGISTER_FP;
        usable = put_column(program, column, rule);
    }
    return usable && program->size <= MAX_PROGRAM_BYTES ? outcome : CFI_UNUSABLE;
}
