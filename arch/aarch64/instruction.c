/* A decoder of effects on the stack. It serves where Capstone cannot: in every build, the static one too. */
#include "arch/instruction.h"

#include "arch/aarch64/encoding.h"

/* Register 31 is sp in some operands, and zero in the others. */
enum { ZERO_OR_SP = 31, PAGE_BYTES = 4096 };

static struct instruction does(enum effect effect)
{
    return (struct instruction){effect, INSTRUCTION_BYTES, NO_REGISTER, NO_REGISTER, .base = NO_REGISTER};
}

static int register_or_sp(uint32_t word, unsigned lowest_bit)
{
    return (int)field(word, lowest_bit + 4, lowest_bit);
}

static int register_or_zero(uint32_t word, unsigned lowest_bit)
{
    int number = register_or_sp(word, lowest_bit);
    return number == ZERO_OR_SP ? NO_REGISTER : number;
}

static struct instruction writes(enum effect effect, int reg, int source, int64_t amount)
{
    struct instruction instruction = does(reg == NO_REGISTER ? EFFECT_NONE : effect);
    instruction.reg = reg;
    instruction.source = source;
    instruction.amount = amount;
    return instruction;
}

static struct instruction overwrites(int reg)
{
    return writes(EFFECT_ASSIGN, reg, NO_REGISTER, 0);
}

static struct instruction adds_register(int reg, int source, int second, bool subtracts)
{
    struct instruction instruction = writes(EFFECT_ADD, reg, source, subtracts ? -1 : 1);
    instruction.second = second;
    return instruction;
}

static struct instruction with_immediate(uint32_t word)
{
    enum { ADD = 2, ADD_TAG = 3, LOGICAL = 4, MOVE_WIDE = 5, MOVZ = 2, ANDS = 3 };
    bool is_wide = field(word, 31, 31), sets_flags = field(word, 29, 29);
    switch (field(word, 25, 23)) {
    case ADD: {
        int64_t amount = field(word, 21, 10) << (field(word, 22, 22) ? 12 : 0);
        return writes(EFFECT_ASSIGN, sets_flags ? register_or_zero(word, 0) : register_or_sp(word, 0),
                      is_wide ? register_or_sp(word, 5) : NO_REGISTER,
                      field(word, 30, 30) ? -amount : amount);
    }
    case ADD_TAG:
        return overwrites(register_or_sp(word, 0));
    case LOGICAL:
        return overwrites(field(word, 30, 29) == ANDS ? register_or_zero(word, 0) : register_or_sp(word, 0));
    case MOVE_WIDE:
        if (field(word, 30, 29) == MOVZ && field(word, 22, 22) == 0)
            return writes(EFFECT_CONSTANT, register_or_zero(word, 0), NO_REGISTER,
                          (int64_t)field(word, 20, 5) << 16 * field(word, 21, 21));
        return overwrites(register_or_zero(word, 0));
    default:
        return overwrites(register_or_zero(word, 0));
    }
}

/* The one form of addition of two registers that takes sp. */
static struct instruction add_extended(uint32_t word)
{
    int source = register_or_sp(word, 5), second = register_or_zero(word, 16);
    bool is_plain = field(word, 31, 31) && field(word, 14, 10) == 0x18; /* 64 bits, and no shift */
    if (!field(word, 29, 29))
        return is_plain ? adds_register(register_or_sp(word, 0), source, second, field(word, 30, 30))
                        : overwrites(register_or_sp(word, 0));
    return register_or_zero(word, 0) == NO_REGISTER ? writes(EFFECT_COMPARE, source, second, 0)
                                                    : overwrites(register_or_zero(word, 0));
}

static struct instruction with_registers(uint32_t word)
{
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        return writes(EFFECT_ASSIGN, register_or_zero(word, 0), register_or_zero(word, 16), 0);
    if ((word & 0x1fe00000) == 0x0b200000)
        return add_extended(word);
    bool only_sets_flags = (word & 0x1fe00000) == 0x1a400000; /* ccmp, ccmn */
    bool only_signs = (word & 0xffff8000) == 0xdac10000;      /* pacia, autia, xpaci and the like */
    return overwrites(only_sets_flags || only_signs ? NO_REGISTER : register_or_zero(word, 0));
}

static struct instruction with_vectors(uint32_t word)
{
    enum { FROM_GENERAL_REGISTER = 1 << 2 | 1 << 3 | 1 << 7 }; /* by opcode: scvtf, ucvtf, fmov */
    bool converts = (word & 0x7f20fc00) == 0x1e200000 && !(FROM_GENERAL_REGISTER >> field(word, 18, 16) & 1);
    bool moves_element = (word & 0xbfe0ec00) == 0x0e002c00; /* smov, umov */
    return overwrites(converts || moves_element ? register_or_zero(word, 0) : NO_REGISTER);
}

static struct instruction goes_to(enum effect effect, uint64_t address, int64_t instructions)
{
    struct instruction instruction = does(effect);
    instruction.target = address + (uint64_t)(instructions * INSTRUCTION_BYTES);
    return instruction;
}

/* Each has forms that authenticate the address first. */
static struct instruction goes_to_register(uint32_t word)
{
    enum { BR, BLR, RET };
    unsigned operation = field(word, 23, 21);
    if (operation > RET)
        return does(EFFECT_INVALID);
    if (operation == BLR)
        return does(EFFECT_CALL);
    struct instruction instruction = does(operation == BR ? EFFECT_COMPUTED_JUMP : EFFECT_RETURN);
    instruction.reg = operation == RET && field(word, 11, 11) ? REGISTER_LR : register_or_zero(word, 5);
    return instruction;
}

static struct instruction branch_or_system(uint32_t word, uint64_t address)
{
    if ((word & 0x7c000000) == 0x14000000) /* b, bl */
        return goes_to(field(word, 31, 31) ? EFFECT_CALL : EFFECT_JUMP, address, signed_field(word, 25, 0));
    if ((word & 0x7e000000) == 0x34000000 || (word & 0xff000000) == 0x54000000) /* cbz, cbnz, b.cond */
        return goes_to(EFFECT_BRANCH, address, signed_field(word, 23, 5));
    if ((word & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        return goes_to(EFFECT_BRANCH, address, signed_field(word, 18, 5));
    if ((word & 0xfe000000) == 0xd6000000)
        return goes_to_register(word);
    if ((word & 0xff000000) == 0xd4000000) /* svc, or else a trap */
        return (word & 0xffe0001f) == 0xd4000001 ? overwrites(REGISTER_RESULT) : does(EFFECT_HALT);
    if ((word & 0xffe00000) == 0xd5200000) /* mrs */
        return overwrites(register_or_zero(word, 0));
    return does(word == 0xd503201f            ? EFFECT_PADDING
                : field(word, 31, 24) == 0xd5 ? EFFECT_NONE
                                              : EFFECT_INVALID);
}

enum indexing { NO_WRITEBACK, POST_INDEX = 1, PRE_INDEX = 3 };

/* `is_whole` says that the registers are general ones of 64 bits. */
static struct instruction transfer(uint32_t word, bool loads, bool is_whole, int64_t offset,
                                   unsigned indexing)
{
    bool is_vector = field(word, 26, 26);
    struct instruction instruction = does(loads ? EFFECT_LOAD : EFFECT_STORE);
    instruction.reg = is_vector || (!loads && !is_whole) ? NO_REGISTER : register_or_zero(word, 0);
    instruction.is_partial = !is_whole;
    instruction.base = register_or_sp(word, 5);
    instruction.amount = indexing == POST_INDEX ? 0 : offset;
    instruction.base_change = indexing == POST_INDEX || indexing == PRE_INDEX ? offset : 0;
    return instruction;
}

static struct instruction transfer_pair(uint32_t word)
{
    unsigned width = field(word, 31, 30);
    bool is_vector = field(word, 26, 26), loads = field(word, 22, 22), is_whole = !is_vector && width == 2;
    bool stores_tag = !is_vector && !loads && width == 1;
    int64_t scale = is_vector ? 4 << width : is_whole ? 8 : stores_tag ? 16 : 4;
    struct instruction instruction =
        transfer(word, loads, is_whole, signed_field(word, 21, 15) * scale, field(word, 24, 23));
    instruction.is_pair = true;
    instruction.second = is_vector || (!loads && !is_whole) ? NO_REGISTER : register_or_zero(word, 10);
    return instruction;
}

static struct instruction transfer_one(uint32_t word)
{
    enum { REGISTER_OFFSET = 2 };
    unsigned size = field(word, 31, 30), operation = field(word, 23, 22), indexing = field(word, 11, 10);
    bool is_vector = field(word, 26, 26), has_immediate = field(word, 24, 24) || !field(word, 21, 21);
    if (!has_immediate && indexing != REGISTER_OFFSET) /* an atomic operation, or a load that authenticates */
        return overwrites(is_vector ? NO_REGISTER : register_or_zero(word, 0));
    if (!is_vector && size == 3 && operation == 2) /* prfm */
        return does(EFFECT_NONE);
    bool loads = is_vector ? operation & 1 : operation != 0, is_whole = !is_vector && size == 3;
    if (!has_immediate)
        return overwrites(loads && !is_vector ? register_or_zero(word, 0) : NO_REGISTER);
    if (!field(word, 24, 24))
        return transfer(word, loads, is_whole, signed_field(word, 20, 12), indexing);
    unsigned shift = is_vector && operation >= 2 ? 4 : size;
    return transfer(word, loads, is_whole, field(word, 21, 10) << shift, NO_WRITEBACK);
}

/* ld1 to ld4 and st1 to st4, which may move their base on. */
static struct instruction transfer_structures(uint32_t word)
{
    static const unsigned char registers_by_opcode[16] = {[0] = 4, [2] = 4, [4] = 3, [6] = 3, 1, 2, [10] = 2};
    int base = register_or_sp(word, 5), step = register_or_zero(word, 16);
    if (!field(word, 23, 23))
        return does(EFFECT_NONE);
    if (step != NO_REGISTER)
        return adds_register(base, base, step, false);
    if (field(word, 24, 24))
        return overwrites(base);
    return writes(EFFECT_ASSIGN, base, base,
                  registers_by_opcode[field(word, 15, 12)] * 8 << field(word, 30, 30));
}

/* Exclusive and ordered accesses, and compare-and-swap. */
static struct instruction transfer_exclusive(uint32_t word)
{
    bool is_ordered = field(word, 23, 23), loads = field(word, 22, 22), is_pair = field(word, 21, 21);
    if (is_pair && (is_ordered || !field(word, 31, 31))) /* cas, casp */
        return overwrites(register_or_zero(word, 16));
    if (!loads)
        return overwrites(is_ordered ? NO_REGISTER : register_or_zero(word, 16));
    struct instruction instruction = transfer(word, true, false, 0, NO_WRITEBACK);
    instruction.is_pair = is_pair;
    instruction.second = register_or_zero(word, 10);
    return instruction;
}

static struct instruction load_or_store(uint32_t word)
{
    enum { EXCLUSIVE, LITERAL, PAIR };
    bool is_vector = field(word, 26, 26);
    switch (field(word, 29, 28)) {
    case EXCLUSIVE:
        return is_vector ? transfer_structures(word) : transfer_exclusive(word);
    case LITERAL: {
        bool loads =
            field(word, 24, 24) ? field(word, 23, 22) && !field(word, 21, 21) : field(word, 31, 30) < 3;
        return overwrites(loads && !is_vector ? register_or_zero(word, 0) : NO_REGISTER);
    }
    case PAIR:
        return transfer_pair(word);
    default:
        return transfer_one(word);
    }
}

struct instruction arch_decode(struct bytes code, uint64_t address)
{
    uint32_t word = word_at(code, 0);
    switch (field(word, 28, 25)) {
    case 0x0: /* SME, or else reserved */
        return does(field(word, 31, 31) ? EFFECT_NONE : EFFECT_INVALID);
    case 0x1:
    case 0x3:
        return does(EFFECT_INVALID);
    case 0x2: /* SVE, whose addvl and addpl make room on the stack */
        return overwrites((word & 0xffa0f000) == 0x04205000 ? register_or_sp(word, 0) : NO_REGISTER);
    case 0x8:
    case 0x9:
        return with_immediate(word);
    case 0xa:
    case 0xb:
        return branch_or_system(word, address);
    case 0x5:
    case 0xd:
        return with_registers(word);
    case 0x7:
    case 0xf:
        return with_vectors(word);
    default:
        return load_or_store(word);
    }
}

/* adrp gives the page, and the next instruction adds the rest. */
uint64_t arch_variable_address(struct bytes code, uint64_t address)
{
    uint32_t word = word_at(code, 0);
    struct instruction next = arch_decode(bytes_from(code, INSTRUCTION_BYTES), 0);
    int page_register = register_or_sp(word, 0);
    if (!is_adrp(word) || (next.effect == EFFECT_ASSIGN ? next.source : next.base) != page_register)
        return 0;
    int64_t pages = signed_field(word, 23, 5) * 4 + field(word, 30, 29);
    return address - address % PAGE_BYTES + (uint64_t)(pages * PAGE_BYTES + next.amount);
}

bool arch_follows_call(const struct nearby_code *around)
{
    uint32_t word = word_near(around, -1);
    return arch_decode(BYTES_OF(word), 0).effect == EFFECT_CALL;
}

/* add xN, xBase, offset; br xN. gcc may put other instructions between the two. */
bool arch_jumps_through_table(const struct nearby_code *around)
{
    int reg = register_or_sp(word_near(around, 0), 5);
    for (int index = -1; index >= -NEARBY_INSTRUCTIONS; index--) {
        uint32_t word = word_near(around, index);
        struct instruction before = arch_decode(BYTES_OF(word), 0);
        if (transfers_control(before.effect))
            return false;
        if (before.reg == reg && before.effect != EFFECT_STORE)
            return field(word, 31, 24) == 0x8b;
    }
    return false;
}
