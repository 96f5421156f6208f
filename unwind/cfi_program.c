#include "unwind/cfi_program.h"

#include "base/memory.h"

#include <dwarf.h>

enum { MAX_REMEMBERED = 32, LOW_BITS = 0x3f };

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

struct row {
    size_t size; /* of the program */
    bool root, sp_elsewhere;
};

struct copier {
    struct cfi_program *program;
    const struct fde *fde;
    uint64_t location, address;
    struct row row, remembered[MAX_REMEMBERED];
    size_t remembered_count;
};

enum { NO_COLUMN = -1, BAD_OPERAND = -2 };

/* Gives the column that the instruction sets. */
static int read_operands(unsigned opcode, struct bytes *code)
{
    bool packed = opcode > LOW_BITS;
    const char *shape = !packed ? operand_shapes[opcode] : opcode < DW_CFA_restore ? "n" : "";
    int column = packed ? (int)(opcode & LOW_BITS) : NO_COLUMN;
    for (; shape && *shape; shape++) {
        uint64_t value = bytes_uleb(code);
        if (*shape == 'c')
            column = (int)MIN(value, REGISTER_COUNT);
        else if ((*shape == 'r' && value >= REGISTER_COUNT && column < REGISTER_COUNT) ||
                 (*shape == 'e' && !expression_is_safe(bytes_take(code, value))))
            return BAD_OPERAND;
    }
    return shape && !code->failed ? column : BAD_OPERAND;
}

static bool copy_rule(struct copier *copier, const unsigned char *start, struct bytes *code)
{
    unsigned opcode = *start;
    int column = read_operands(opcode, code);
    if (column == BAD_OPERAND)
        return false;
    if (column == REGISTER_PC)
        copier->row.root = opcode == DW_CFA_undefined;
    /* libunwind takes the CFA for the caller's sp, which is wrong in the middle of a longjmp. */
    if (column == REGISTER_SP)
        copier->row.sp_elsewhere = opcode == DW_CFA_register || opcode == (DW_CFA_offset | REGISTER_SP);
    if (column == REGISTER_SP || column >= REGISTER_COUNT || opcode == DW_CFA_nop ||
        opcode == DW_CFA_GNU_args_size)
        return true;
    if (opcode == DW_CFA_val_offset || opcode == DW_CFA_val_offset_sf)
        return put(copier->program, (unsigned char[]){DW_CFA_undefined, (unsigned char)column}, 2);
    return put(copier->program, start, (size_t)(code->at - start));
}

static bool copy_instruction(struct copier *copier, struct bytes *code)
{
    const unsigned char *start = code->at;
    unsigned opcode = (unsigned)bytes_unsigned(code, 1);
    switch (opcode) {
    case DW_CFA_advance_loc ... DW_CFA_advance_loc + LOW_BITS:
        copier->location += (opcode & LOW_BITS) * copier->fde->code_alignment;
        return true;
    case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
        copier->location +=
            bytes_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)) * copier->fde->code_alignment;
        return !code->failed;
    case DW_CFA_remember_state:
        if (copier->remembered_count == MAX_REMEMBERED)
            return false;
        copier->row.size = copier->program->size;
        copier->remembered[copier->remembered_count++] = copier->row;
        return true;
    case DW_CFA_restore_state:
        if (copier->remembered_count == 0)
            return false;
        copier->row = copier->remembered[--copier->remembered_count];
        copier->program->size = copier->row.size;
        return true;
    default:
        return copy_rule(copier, start, code);
    }
}

static bool copy_instructions(struct copier *copier, struct bytes code)
{
    while (code.size > 0 && copier->location <= copier->address)
        if (!copy_instruction(copier, &code))
            return false;
    return true;
}

enum cfi_outcome cfi_program_from_fde(struct cfi_program *program, const struct fde *fde, uint64_t address)
{
    if (fde->return_column != REGISTER_PC || fde->data_alignment >= 0 || fde->data_alignment < -WORD_BYTES ||
        WORD_BYTES % fde->data_alignment != 0)
        return CFI_UNUSABLE;
    begin(program, (int8_t)fde->data_alignment);
    struct copier copier = {.program = program, .fde = fde, .location = fde->start, .address = address};
    if (!copy_instructions(&copier, fde->initial_instructions) ||
        !copy_instructions(&copier, fde->instructions) || copier.row.sp_elsewhere)
        return CFI_UNUSABLE;
    return copier.row.root ? CFI_ROOT : CFI_STEP;
}
