#include "unwind/cfi_program.h"

#include "arch/registers.h"
#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum { MAX_REMEMBERED = 1024, LOW_BITS = 0x3f };

static void begin(struct cfi_program *program, int8_t data_alignment)
{
    program->size = 0;
    program->data_alignment = data_alignment;
}

static bool put(struct cfi_program *program, const void *bytes, size_t size)
{
    if (size > sizeof program->instructions - program->size)
        return false;
    memcpy(program->instructions + program->size, bytes, size);
    program->size += size;
    return true;
}

static void put_byte(struct cfi_program *program, unsigned byte)
{
    put(program, &(unsigned char){(unsigned char)byte}, 1);
}

/* Ends on a clear sign bit, so that it serves as a signed LEB128 too. */
static void put_number(struct cfi_program *program, uint64_t number)
{
    for (; number >= 0x40; number >>= 7)
        put_byte(program, (number & 0x7f) | 0x80);
    put_byte(program, (unsigned)number);
}

void cfi_program_from_layout(struct cfi_program *program, struct frame_layout layout)
{
    begin(program, -1);
    put_byte(program, DW_CFA_def_cfa);
    put_number(program, layout.base);
    put_number(program, (uint64_t)layout.offset);
    if (layout.fp_saved > 0) {
        put_byte(program, DW_CFA_offset | REGISTER_FP);
        put_number(program, (uint64_t)layout.fp_saved);
    }
}

void cfi_program_from_expression(struct cfi_program *program, struct bytes expression)
{
    begin(program, -1);
    put_byte(program, DW_CFA_def_cfa_expression);
    put_number(program, expression.size);
    put(program, expression.at, expression.size);
}

static void put_signal_slot(struct cfi_program *program, unsigned number, bool load)
{
    size_t length_at = program->size;
    put_byte(program, 0);
    put_byte(program, DW_OP_breg0 + REGISTER_SP);
    put_number(program, arch_signal_frame_offset(number));
    if (load)
        put_byte(program, DW_OP_deref);
    program->instructions[length_at] = (unsigned char)(program->size - length_at - 1);
}

void cfi_program_for_signal_frame(struct cfi_program *program)
{
    begin(program, -1);
    put_byte(program, DW_CFA_def_cfa_expression);
    put_signal_slot(program, REGISTER_SP, true);
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        put_byte(program, DW_CFA_expression);
        put_number(program, number);
        put_signal_slot(program, number, false);
    }
}

/* Jumps can loop, and a division can trap. No compiler describes a frame with either. */
static bool expression_is_safe(struct bytes expression)
{
    while (expression.size > 0) {
        uint64_t operation = bytes_unsigned(&expression, 1);
        switch (operation) {
        case DW_OP_const1u ... DW_OP_const8s:
            bytes_take(&expression, UINT64_C(1) << (operation - DW_OP_const1u) / 2);
            break;
        case DW_OP_pick:
        case DW_OP_deref_size:
            bytes_take(&expression, 1);
            break;
        case DW_OP_constu:
        case DW_OP_consts:
        case DW_OP_plus_uconst:
        case DW_OP_breg0 ... DW_OP_breg0 + REGISTER_PC:
            bytes_uleb(&expression);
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
            break;
        default:
            return false;
        }
    }
    return !expression.failed;
}

/* c: the column that it sets; r: another register; n: a number; e: an expression. */
static const char *const operand_shapes[LOW_BITS + 1] = {
    [DW_CFA_nop] = "",
    [DW_CFA_offset_extended] = "cn",
    [DW_CFA_restore_extended] = "c",
    [DW_CFA_undefined] = "c",
    [DW_CFA_same_value] = "c",
    [DW_CFA_register] = "cr",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "e",
    [DW_CFA_expression] = "ce",
    [DW_CFA_offset_extended_sf] = "cn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "cn",
    [DW_CFA_val_offset_sf] = "cn",
    [DW_CFA_val_expression] = "ce",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "cn",
};

/* The CFA's parts follow the registers' columns. Defining it as a whole forgets the other two. */
enum { CFA_WHOLE = REGISTER_COUNT, CFA_REGISTER, CFA_OFFSET, COLUMN_COUNT };
enum { NO_COLUMN = -1, BAD_OPERAND = -2, OTHER_REGISTER = COLUMN_COUNT };

/* The last instruction that set each column. */
struct row {
    struct bytes columns[COLUMN_COUNT];
};

struct row_finder {
    const struct fde *fde;
    uint64_t location, address;
    struct row row, initial, *remembered;
    size_t remembered_count;
};

static int column_named(uint64_t number)
{
    return number < REGISTER_COUNT ? (int)number : OTHER_REGISTER;
}

/* Gives the column that the instruction sets. */
static int read_operands(unsigned opcode, struct bytes *code)
{
    bool packed = opcode > LOW_BITS;
    const char *shape = !packed ? operand_shapes[opcode] : opcode < DW_CFA_restore ? "n" : "";
    int column = packed ? column_named(opcode & LOW_BITS) : NO_COLUMN;
    for (; shape && *shape; shape++) {
        uint64_t value = bytes_uleb(code);
        if (*shape == 'c')
            column = column_named(value);
        else if ((*shape == 'r' && value >= REGISTER_COUNT && column != OTHER_REGISTER) ||
                 (*shape == 'e' && !expression_is_safe(bytes_take(code, value))))
            return BAD_OPERAND;
    }
    return shape && !code->failed ? column : BAD_OPERAND;
}

static void set_column(struct row_finder *finder, int column, struct bytes instruction)
{
    struct bytes *columns = finder->row.columns;
    switch (*instruction.at) {
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_expression:
        columns[CFA_REGISTER] = columns[CFA_OFFSET] = (struct bytes){0};
        column = CFA_WHOLE;
        break;
    case DW_CFA_def_cfa_register:
        column = CFA_REGISTER;
        break;
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        column = CFA_OFFSET;
        break;
    case DW_CFA_restore ... DW_CFA_restore + LOW_BITS:
    case DW_CFA_restore_extended:
        if (column != OTHER_REGISTER)
            instruction = finder->initial.columns[column];
        break;
    default:
        break;
    }
    if (column != NO_COLUMN && column != OTHER_REGISTER)
        columns[column] = instruction;
}

static bool run_instruction(struct row_finder *finder, struct bytes *code)
{
    const unsigned char *start = code->at;
    unsigned opcode = (unsigned)bytes_unsigned(code, 1);
    uint64_t unit = finder->fde->code_alignment;
    switch (opcode) {
    case DW_CFA_advance_loc ... DW_CFA_advance_loc + LOW_BITS:
        finder->location += (opcode & LOW_BITS) * unit;
        return true;
    case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
        finder->location += bytes_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)) * unit;
        return !code->failed;
    case DW_CFA_remember_state:
        *APPEND(finder->remembered, finder->remembered_count) = finder->row;
        return finder->remembered_count <= MAX_REMEMBERED;
    case DW_CFA_restore_state:
        if (finder->remembered_count == 0)
            return false;
        finder->row = finder->remembered[--finder->remembered_count];
        return true;
    default:
        break;
    }
    int column = read_operands(opcode, code);
    if (column != BAD_OPERAND)
        set_column(finder, column, (struct bytes){.at = start, .size = (size_t)(code->at - start)});
    return column != BAD_OPERAND;
}

static bool run_instructions(struct row_finder *finder, struct bytes code)
{
    while (code.size > 0 && finder->location <= finder->address)
        if (!run_instruction(finder, &code))
            return false;
    return true;
}

static bool find_row(const struct fde *fde, uint64_t address, struct row *row)
{
    struct row_finder finder = {.fde = fde, .location = fde->start, .address = address};
    bool found = run_instructions(&finder, fde->initial_instructions);
    finder.initial = finder.row;
    found = found && run_instructions(&finder, fde->instructions);
    *row = finder.row;
    free(finder.remembered);
    return found;
}

static unsigned opcode_of(struct bytes instruction)
{
    return instruction.size ? *instruction.at : DW_CFA_nop;
}

static bool put_column(struct cfi_program *program, unsigned column, struct bytes instruction)
{
    unsigned opcode = opcode_of(instruction);
    /* libunwind takes the CFA for the caller's sp, which is wrong in the middle of a longjmp. */
    if (column == REGISTER_SP)
        return opcode != DW_CFA_register && opcode != (DW_CFA_offset | REGISTER_SP);
    if (opcode == DW_CFA_val_offset || opcode == DW_CFA_val_offset_sf)
        return column != REGISTER_PC && put(program, (unsigned char[]){DW_CFA_undefined, column}, 2);
    return instruction.size == 0 || put(program, instruction.at, instruction.size);
}

/* Old versions of glibc wait for a lock in a stub outside its function, whose row has the stub's way back as
 * a distance from the pc. The expression follows the opcode, the column and the length. */
static bool is_relative_to_pc(struct bytes instruction)
{
    return opcode_of(instruction) == DW_CFA_val_expression && instruction.size > 3 &&
           instruction.at[3] == DW_OP_breg0 + REGISTER_PC;
}

enum cfi_outcome cfi_program_from_fde(struct cfi_program *program, const struct fde *fde, uint64_t address)
{
    struct row row;
    if (fde->return_column != REGISTER_PC || fde->data_alignment >= 0 || fde->data_alignment < -WORD_BYTES ||
        WORD_BYTES % fde->data_alignment != 0 || !find_row(fde, address, &row))
        return CFI_UNUSABLE;
    if (opcode_of(row.columns[REGISTER_PC]) == DW_CFA_undefined)
        return CFI_ROOT;
    begin(program, (int8_t)fde->data_alignment);
    for (unsigned column = 0; column < COLUMN_COUNT; column++)
        if (!put_column(program, column, row.columns[column]))
            return CFI_UNUSABLE;
    return is_relative_to_pc(row.columns[REGISTER_PC]) ? CFI_JUMP : CFI_STEP;
}
