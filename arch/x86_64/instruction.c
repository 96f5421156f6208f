/* A decoder of lengths and of effects on the stack. It serves where Zydis cannot: in every build, the static
 * one too. */
#include "arch/instruction.h"

#include "base/memory.h"

/* Registers as instructions number them. */
enum { RSP = 4, RBP = 5, R11 = 11, NO_REGISTER = -1, RIP_RELATIVE = -2 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
/* The operation in a ModRM byte's register field. */
enum { GROUP_ADD = 0, GROUP_SUB = 5, GROUP_CMP = 7, GROUP_CALL = 2, GROUP_JMP = 4, GROUP_PUSH = 6 };

/* What follows each opcode.   .  nothing     m  ModRM       x  invalid     p  it is a prefix
 * An immediate of             b  1 byte      w  2           e  3           d  4           q  8
 *                             z  2 or 4      v  2, 4 or 8;  a capital is ModRM and that immediate.
 * t is ModRM, and an immediate only for TEST. */
/* clang-format off */
static const char one_byte_operands[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "p.pp..tt......mm";
static const char two_byte_operands[] =
    "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

struct decoded {
    unsigned map, opcode, rex; /* map 0 has the one-byte opcodes, map 1 those after 0F */
    bool narrow, vector;
    int reg, rm; /* `rm` is NO_REGISTER for memory */
    int base;    /* of a memory operand without an index */
    int64_t displacement, immediate;
};

static void read_opcode(struct bytes *code, struct decoded *out)
{
    unsigned byte;
    while (one_byte_operands[byte = (unsigned)bytes_unsigned(code, 1)] == 'p') {
        out->rex = (byte & 0xf0) == 0x40 ? byte : 0;
        out->narrow |= byte == 0x66;
    }
    out->vector = byte == 0xc4 || byte == 0xc5 || byte == 0x62;
    if (out->vector) {
        uint64_t prefix = bytes_unsigned(code, byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3);
        out->map = byte == 0xc5 ? 1 : MAX(prefix & 7, 1);
        byte = (unsigned)bytes_unsigned(code, 1);
    } else if (byte == 0x0f) {
        byte = (unsigned)bytes_unsigned(code, 1);
        out->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        if (out->map > 1)
            byte = (unsigned)bytes_unsigned(code, 1);
    }
    out->opcode = byte;
}

static void read_modrm(struct bytes *code, struct decoded *out)
{
    unsigned modrm = (unsigned)bytes_unsigned(code, 1), mode = modrm >> 6, low = modrm & 7;
    int extension = out->rex & REX_B ? 8 : 0;
    out->reg = (int)(modrm >> 3 & 7) | (out->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        out->rm = (int)low | extension;
        return;
    }
    bool has_sib = low == RSP, indexed = false;
    if (has_sib) {
        unsigned sib = (unsigned)bytes_unsigned(code, 1);
        indexed = (sib >> 3 & 7) != RSP || out->rex & REX_X;
        low = sib & 7;
    }
    bool absolute = mode == 0 && low == RBP;
    if (absolute && !has_sib)
        out->base = RIP_RELATIVE;
    else if (!absolute && !indexed)
        out->base = (int)low | extension;
    out->displacement = bytes_signed(code, mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

static size_t immediate_size(char operands, const struct decoded *decoded)
{
    size_t usual = decoded->narrow && !(decoded->rex & REX_W) ? 2 : 4;
    switch (operands | 0x20) {
    case 'b':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'q':
        return 8;
    case 'z':
        return usual;
    case 'v':
        return decoded->rex & REX_W ? 8 : usual;
    case 't':
        return (decoded->reg & 7) > 1 ? 0 : decoded->opcode & 1 ? usual : 1;
    default:
        return 0;
    }
}

static bool decode(struct bytes *code, struct decoded *out)
{
    *out = (struct decoded){.reg = NO_REGISTER, .rm = NO_REGISTER, .base = NO_REGISTER};
    read_opcode(code, out);
    const char *operands = out->map == 0   ? &one_byte_operands[out->opcode]
                           : out->map == 1 ? &two_byte_operands[out->opcode]
                           : out->map == 3 ? "B"
                                           : "m";
    if (*operands == 'm' || *operands == 't' || *operands == 'B' || *operands == 'Z')
        read_modrm(code, out);
    out->immediate = bytes_signed(code, immediate_size(*operands, out));
    return *operands != 'x' && !code->failed;
}

static struct instruction does(enum effect effect, int64_t amount)
{
    return (struct instruction){.effect = effect, .amount = amount};
}

/* to = from + amount */
static struct instruction assignment(int to, int from, int64_t amount)
{
    if (to == RSP)
        return does(from == RSP   ? EFFECT_MOVE_SP
                    : from == RBP ? EFFECT_SP_FROM_FP
                                  : EFFECT_SP_UNKNOWN,
                    amount);
    if (from == RSP && (to == RBP || to == R11))
        return does(to == RBP ? EFFECT_FP_FROM_SP : EFFECT_LIMIT_FROM_SP, amount);
    return does(to == R11 && from == R11 ? EFFECT_MOVE_LIMIT : EFFECT_NONE, amount);
}

static struct instruction arithmetic_with_constant(const struct decoded *decoded)
{
    int operation = decoded->reg & 7;
    if (operation == GROUP_ADD || operation == GROUP_SUB)
        return assignment(decoded->rm, decoded->rm,
                          operation == GROUP_ADD ? decoded->immediate : -decoded->immediate);
    return operation == GROUP_CMP ? does(EFFECT_NONE, 0) : assignment(decoded->rm, NO_REGISTER, 0);
}

/* Of the instructions with 64-bit operands, those that compilers apply to the stack's registers. */
static struct instruction wide_effect(const struct decoded *decoded)
{
    int reg = decoded->reg, rm = decoded->rm;
    switch (decoded->opcode) {
    case 0x81:
    case 0x83:
        return arithmetic_with_constant(decoded);
    case 0x89: /* mov */
        if (reg == RBP && decoded->base == RSP)
            return does(EFFECT_STORE_FP, decoded->displacement);
        return assignment(rm, reg, 0);
    case 0x8b:
        if (reg == RBP && decoded->base == RBP && decoded->displacement == 0)
            return does(EFFECT_LOAD_FP_FROM_FP, 0);
        return assignment(reg, rm, 0);
    case 0x8d: /* lea */
        return assignment(reg, decoded->base, decoded->displacement);
    case 0x39: /* cmp */
    case 0x3b:
        return does(MIN(reg, rm) == RSP && MAX(reg, rm) == R11 ? EFFECT_COMPARE_LIMIT : EFFECT_NONE, 0);
    case 0x87: /* xchg */
        return assignment(reg == RSP ? reg : rm, NO_REGISTER, 0);
    default:
        /* add, or, adc, sbb, and, sub and xor; the second bit tells which operand is written. */
        return assignment(decoded->opcode >= 0x38 ? NO_REGISTER
                          : decoded->opcode & 2   ? reg
                                                  : rm,
                          NO_REGISTER, 0);
    }
}

static struct instruction push_or_pop(const struct decoded *decoded)
{
    unsigned which = (decoded->opcode & 7) | (decoded->rex & REX_B ? 8 : 0);
    if (decoded->opcode < 0x58)
        return does(which == RBP ? EFFECT_PUSH_FP : EFFECT_MOVE_SP, -WORD_BYTES);
    return does(which == RBP ? EFFECT_POP_FP : which == RSP ? EFFECT_SP_UNKNOWN : EFFECT_MOVE_SP, WORD_BYTES);
}

static struct instruction indirect_effect(const struct decoded *decoded)
{
    switch (decoded->reg & 7) {
    case GROUP_CALL:
        return does(EFFECT_CALL, 0);
    case GROUP_JMP:
        return decoded->base == RIP_RELATIVE ? does(EFFECT_LINKED_JUMP, decoded->displacement)
                                             : does(EFFECT_COMPUTED_JUMP, 0);
    case GROUP_PUSH:
        return does(EFFECT_MOVE_SP, -WORD_BYTES);
    default:
        return does(EFFECT_NONE, 0);
    }
}

static struct instruction one_byte_effect(const struct decoded *decoded, uint64_t target)
{
    switch (decoded->opcode) {
    case 0x50 ... 0x5f:
        return push_or_pop(decoded);
    case 0x68: /* push a constant */
    case 0x6a:
    case 0x9c: /* pushf */
        return does(EFFECT_MOVE_SP, -WORD_BYTES);
    case 0x8f: /* pop to memory */
    case 0x9d: /* popf */
        return does(EFFECT_MOVE_SP, WORD_BYTES);
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
        return (struct instruction){.effect = EFFECT_BRANCH, .target = target};
    case 0xe8:
        return (struct instruction){.effect = EFFECT_CALL, .target = target};
    case 0xe9:
    case 0xeb:
        return (struct instruction){.effect = EFFECT_JUMP, .target = target};
    case 0x90:
        return does(decoded->rex & REX_B ? EFFECT_NONE : EFFECT_PADDING, 0);
    case 0xc2:
    case 0xc3:
        return does(EFFECT_RETURN, 0);
    case 0xc8: /* enter */
        return does(EFFECT_SP_UNKNOWN, 0);
    case 0xc9:
        return does(EFFECT_LEAVE, 0);
    case 0xcc: /* int3 */
    case 0xf4:
        return does(EFFECT_HALT, 0);
    case 0xff:
        return indirect_effect(decoded);
    default:
        return decoded->rex & REX_W ? wide_effect(decoded) : does(EFFECT_NONE, 0);
    }
}

static struct instruction two_byte_effect(const struct decoded *decoded, uint64_t target)
{
    if ((decoded->opcode & 0xf0) == 0x80)
        return (struct instruction){.effect = EFFECT_BRANCH, .target = target};
    return does(decoded->opcode == 0x0b   ? EFFECT_HALT
                : decoded->opcode == 0x1f ? EFFECT_PADDING
                                          : EFFECT_NONE,
                0);
}

struct instruction arch_decode(struct bytes code, uint64_t address)
{
    size_t available = code.size = MIN(code.size, MAX_INSTRUCTION_BYTES);
    struct decoded decoded;
    if (!decode(&code, &decoded))
        return (struct instruction){.effect = EFFECT_INVALID, .size = 1};
    unsigned size = (unsigned)(available - code.size);
    uint64_t target = address + size + (uint64_t)decoded.immediate;
    struct instruction instruction = decoded.vector || decoded.map > 1 ? does(EFFECT_NONE, 0)
                                     : decoded.map == 1                ? two_byte_effect(&decoded, target)
                                                                       : one_byte_effect(&decoded, target);
    instruction.size = size;
    return instruction;
}

bool arch_follows_call(const struct nearby_code *around)
{
    for (size_t size = 2; size <= 7; size++) {
        struct bytes code = {.at = around->bytes + NEARBY_BYTES - size, .size = size};
        struct instruction instruction = arch_decode(code, 0);
        if (instruction.effect == EFFECT_CALL && instruction.size == size)
            return true;
    }
    return false;
}

bool arch_jumps_through_table(const struct nearby_code *around)
{
    const unsigned char *jump = around->bytes + NEARBY_BYTES;
    struct decoded before, decoded;
    struct bytes code = {.at = jump - 3, .size = NEARBY_BYTES};
    /* add %base, %offset; jmp *%offset. Or, at a fixed address: jmp *table(, %index, 8) */
    bool adds = decode(&code, &before) && code.at == jump && before.map == 0 && (before.opcode | 2) == 0x03;
    code = (struct bytes){.at = jump, .size = NEARBY_BYTES};
    decode(&code, &decoded);
    return decoded.rm != NO_REGISTER ? adds
                                     : decoded.base == NO_REGISTER && decoded.displacement > UINT16_MAX;
}
