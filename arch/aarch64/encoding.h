/* The fields of A64 instructions, and searches for them around a pc. For this folder only. */
#pragma once

#include "arch/instruction.h"

enum { INSTRUCTION_BYTES = 4, NEARBY_INSTRUCTIONS = NEARBY_BYTES / INSTRUCTION_BYTES };

static inline uint32_t field(uint32_t word, unsigned highest_bit, unsigned lowest_bit)
{
    return word >> lowest_bit & ((2U << (highest_bit - lowest_bit)) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned highest_bit, unsigned lowest_bit)
{
    return sign_extend(field(word, highest_bit, lowest_bit), highest_bit - lowest_bit + 1);
}

/* 0, which is no instruction, past the end. */
static inline uint32_t word_at(struct bytes code, size_t index)
{
    return (uint32_t)bytes_number_at(code, index * INSTRUCTION_BYTES, INSTRUCTION_BYTES);
}

/* The instruction at the pc has index 0. */
static inline uint32_t word_near(const struct nearby_code *around, int index)
{
    index += NEARBY_INSTRUCTIONS;
    return index < 0 ? 0 : word_at(BYTES_OF(around->bytes), (size_t)index);
}

/* An instruction, some of whose operands may have any value. */
struct encoding {
    uint32_t bits, any;
};

static inline bool is_encoding(uint32_t word, struct encoding encoding)
{
    return (word & ~encoding.any) == encoding.bits;
}

/* The operands, as `any` has them. */
enum {
    ANY_RD = 0x1f,
    ANY_RN = 0x1f << 5,
    ANY_RM = 0x1f << 16,
    ANY_IMM12 = 0xfff << 10,
    ANY_IMM19 = 0x7ffff << 5,
    ANY_IMM26 = 0x3ffffff,
    ANY_PAGE = ANY_IMM19 | 3 << 29,
};

static inline bool is_adrp(uint32_t word)
{
    return is_encoding(word, (struct encoding){0x90000000, ANY_PAGE | ANY_RD});
}
