/* A decoder of lengths and of effects on the stack. It serves where Zydis cannot: in every build, the static
 * one too. */
#include "arch/instruction.h"

#include "base/memory.h"

/* Registers as instructions number them. */
enum { RAX = 0, RSP = 4, RBP = 5, RIP_RELATIVE = -2 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
/* The operation in a ModRM byte's register field. */
enum { GROUP_ADD = 0, GROUP_SUB = 5, GROUP_CMP = 7, GROUP_NOT = 2, GROUP_NEG = 3 };
enum { GROUP_INC = 0, GROUP_DEC = 1, GROUP_CALL = 2, GROUP_JMP = 4, GROUP_PUSH = 6 };

/* What follows each opcode.   .  nothing     m  ModRM       x  invalid     p  it is a prefix
 * An immediate of             b  1 byte      w  2           e  3           d  4           q  8
 *                             z  2 or 4      v  2, 4 or 8;  a capital is ModRM and that immediate.
 * t is ModRM, and an immediate only for TEST. */
/* clang-format off */
static const char one_byte_operands[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.xx.bxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "p.pp..tt......mm";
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

static int dwarf_number(int number)
{
    static const unsigned char first_eight[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return number < 0 ? NO_REGISTER : number < 8 ? first_eight[number] : number;
}

static struct instruction on_registers(enum effect effect, int reg, int source, int64_t amount)
{
    return (struct instruction){
        .effect = effect, .reg = dwarf_number(reg), .source = dwarf_number(source), .amount = amount};
}

static struct instruction does(enum effect effect)
{
    return on_registers(effect, NO_REGISTER, NO_REGISTER, 0);
}

static struct instruction goes_to(enum effect effect, uint64_t target)
{
    struct instruction instruction = does(effect);
    instruction.target = target;
    return instruction;
}

static struct instruction on_memory(enum effect effect, int reg, const struct decoded *decoded)
{
    return on_registers(effect, reg, NO_REGISTER, decoded->displacement);
}

/* to = from + amount. Fewer than 64 bits hold no address. */
static struct instruction assignment(const struct decoded *decoded, int to, int from, int64_t amount)
{
    return to == NO_REGISTER
               ? does(EFFECT_NONE)
               : on_registers(EFFECT_ASSIGN, to, decoded->rex & REX_W ? from : NO_REGISTER, amount);
}

static struct instruction overwrites(int reg)
{
    return on_registers(reg == NO_REGISTER ? EFFECT_NONE : EFFECT_ASSIGN, reg, NO_REGISTER, 0);
}

static struct instruction arithmetic_with_constant(const struct decoded *decoded, int operation, int reg)
{
    if (operation == GROUP_ADD || operation == GROUP_SUB)
        return assignment(decoded, reg, reg,
                          operation == GROUP_ADD ? decoded->immediate : -decoded->immediate);
    return operation == GROUP_CMP ? does(EFFECT_NONE) : overwrites(reg);
}

/* add, or, adc, sbb, and, sub, xor and cmp. The opcode's low bits tell the operands. */
static struct instruction arithmetic(const struct decoded *decoded)
{
    int operation = (int)decoded->opcode >> 3;
    unsigned operands = decoded->opcode & 7;
    if (operands == 5)
        return arithmetic_with_constant(decoded, operation, RAX);
    if (operands != 1 && operands != 3)
        return does(EFFECT_NONE);
    if (operation == GROUP_CMP)
        return on_registers(EFFECT_COMPARE, decoded->reg, decoded->rm, 0);
    return overwrites(operands == 3 ? decoded->reg : decoded->rm);
}

static int register_in_opcode(const struct decoded *decoded)
{
    return (int)(decoded->opcode & 7) | (decoded->rex & REX_B ? 8 : 0);
}

static struct instruction data_effect(const struct decoded *decoded)
{
    int reg = decoded->reg, rm = decoded->rm;
    bool wide = decoded->rex & REX_W, in_memory = rm == NO_REGISTER;
    switch (decoded->opcode) {
    case 0x00 ... 0x3f:
        return arithmetic(decoded);
    case 0x81:
    case 0x83:
        return arithmetic_with_constant(decoded, reg & 7, rm);
    case 0x89: /* mov */
        return in_memory ? on_memory(EFFECT_STORE, wide ? reg : NO_REGISTER, decoded)
                         : assignment(decoded, rm, reg, 0);
    case 0x8b:
        return in_memory && wide ? on_memory(EFFECT_LOAD, reg, decoded) : assignment(decoded, reg, rm, 0);
    case 0x8d: /* lea */
        return assignment(decoded, reg, decoded->base, decoded->displacement);
    case 0x87: /* xchg */
        return !wide       ? does(EFFECT_NONE)
               : in_memory ? on_memory(EFFECT_LOAD, reg, decoded)
                           : on_registers(EFFECT_EXCHANGE, reg, rm, 0);
    case 0x91 ... 0x97:
        return wide ? on_registers(EFFECT_EXCHANGE, RAX, register_in_opcode(decoded), 0) : does(EFFECT_NONE);
    case 0x63: /* movslq */
    case 0x69: /* imul */
    case 0x6b:
        return overwrites(reg);
    case 0xb8 ... 0xbf: /* mov a constant */
        return overwrites(register_in_opcode(decoded));
    case 0xc7:
    case 0xc1: /* shifts */
    case 0xd1:
    case 0xd3:
        return overwrites(rm);
    case 0xf7:
        return overwrites((reg & 7) == GROUP_NOT || (reg & 7) == GROUP_NEG ? rm : NO_REGISTER);
    default:
        return does(EFFECT_NONE);
    }
}

static struct instruction indirect_effect(const struct decoded *decoded)
{
    switch (decoded->reg & 7) {
    case GROUP_INC:
    case GROUP_DEC:
        return overwrites(decoded->rm);
    case GROUP_CALL:
        return does(EFFECT_CALL);
    case GROUP_JMP:
        return on_memory(decoded->base == RIP_RELATIVE ? EFFECT_LINKED_JUMP : EFFECT_COMPUTED_JUMP,
                         decoded->rm, decoded);
    case GROUP_PUSH:
        return on_memory(EFFECT_PUSH, decoded->rm, decoded);
    default:
        return does(EFFECT_NONE);
    }
}

static struct instruction one_byte_effect(const struct decoded *decoded, uint64_t target)
{
    switch (decoded->opcode) {
    case 0x50 ... 0x57:
        return on_memory(EFFECT_PUSH, register_in_opcode(decoded), decoded);
    case 0x58 ... 0x5f:
        return on_memory(EFFECT_POP, register_in_opcode(decoded), decoded);
    case 0x68: /* push a constant */
    case 0x6a:
    case 0x9c: /* pushf */
        return does(EFFECT_PUSH);
    case 0x8f:
    case 0x9d: /* popf */
        return on_memory(EFFECT_POP, decoded->rm, decoded);
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
        return goes_to(EFFECT_BRANCH, target);
    case 0xe8:
        return goes_to(EFFECT_CALL, target);
    case 0xe9:
    case 0xeb:
        return goes_to(EFFECT_JUMP, target);
    case 0x90:
        return does(decoded->rex & REX_B ? EFFECT_NONE : EFFECT_PADDING);
    case 0xc2:
    case 0xc3:
        return does(EFFECT_RETURN);
    case 0xc8: /* enter */
        return overwrites(RSP);
    case 0xc9:
        return does(EFFECT_LEAVE);
    case 0xcc: /* int3 */
    case 0xf4:
        return does(EFFECT_HALT);
    case 0xff:
        return indirect_effect(decoded);
    default:
        return data_effect(decoded);
    }
}

static struct instruction two_byte_effect(const struct decoded *decoded, uint64_t target)
{
    switch (decoded->opcode) {
    case 0x0b: /* ud2 */
        return does(EFFECT_HALT);
    case 0x1f:
        return does(EFFECT_PADDING);
    case 0x80 ... 0x8f:
        return goes_to(EFFECT_BRANCH, target);
    case 0x7e: /* movq from a vector register */
        return overwrites(decoded->rex & REX_W ? decoded->rm : NO_REGISTER);
    case 0x40 ... 0x4f: /* cmov */
    case 0xaf:          /* imul */
    case 0xb6 ... 0xb7: /* movz */
    case 0xbe ... 0xbf: /* movs */
        return overwrites(decoded->reg);
    default:
        return does(EFFECT_NONE);
    }
}

struct instruction arch_decode(struct bytes code, uint64_t address)
{
    size_t available = code.size = MIN(code.size, MAX_INSTRUCTION_BYTES);
    struct decoded decoded;
    /* Two zero bytes are an instruction, but one that only data has. */
    if ((available >= 2 && !code.at[0] && !code.at[1]) || !decode(&code, &decoded))
        return (struct instruction){EFFECT_INVALID, 1, NO_REGISTER, NO_REGISTER, NO_REGISTER, .amount = 0};
    unsigned size = (unsigned)(available - code.size);
    uint64_t target = address + size + (uint64_t)decoded.immediate;
    struct instruction instruction = decoded.vector || decoded.map > 1 ? does(EFFECT_NONE)
                                     : decoded.map == 1                ? two_byte_effect(&decoded, target)
                                                                       : one_byte_effect(&decoded, target);
    instruction.size = size;
    /* A vector instruction's prefix extends its base, and is not decoded that far. */
    instruction.base = decoded.vector ? NO_REGISTER : dwarf_number(decoded.base);
    return instruction;
}

uint64_t arch_variable_address(struct bytes code, uint64_t address)
{
    size_t available = code.size = MIN(code.size, MAX_INSTRUCTION_BYTES);
    struct decoded decoded;
    if (!decode(&code, &decoded) || decoded.base != RIP_RELATIVE)
        return 0;
    return address + (available - code.size) + (uint64_t)decoded.displacement;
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
