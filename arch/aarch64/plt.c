#include "arch/plt.h"

#include "arch/aarch64/encoding.h"

#include <elf.h>

enum slot_filler arch_slot_filler(uint32_t relocation_type)
{
    if (relocation_type == R_AARCH64_JUMP_SLOT || relocation_type == R_AARCH64_GLOB_DAT)
        return SLOT_SYMBOL;
    return relocation_type == R_AARCH64_IRELATIVE ? SLOT_RESOLVER : SLOT_OTHER;
}

/* Perhaps bti c; then adrp x16, page; ldr x17, [x16, offset]. The PLT's header has a store before those. */
uint64_t arch_stub_slot(struct bytes code, uint64_t address)
{
    size_t at = word_at(code, 0) == 0xd503245f ? INSTRUCTION_BYTES : 0;
    code = bytes_from(code, at);
    bool loads = is_encoding(word_at(code, 1), (struct encoding){0xf9400211, ANY_IMM12});
    return loads ? arch_variable_address(code, address + at) : 0;
}

enum { LAST = LONGEST_LINKED_CALL_BYTES / INSTRUCTION_BYTES - 1, NOT_FOUND = -1 };

static struct instruction decode_at(struct bytes code, uint64_t start, int index)
{
    size_t offset = (size_t)index * INSTRUCTION_BYTES;
    return arch_decode(bytes_from(code, offset), start + offset);
}

/* The index of the last instruction before `index` that writes `reg`, on the straight way there. */
static int find_write(struct bytes code, int index, int reg)
{
    while (index-- > 0) {
        struct instruction before = decode_at(code, 0, index);
        if (ends_flow(before.effect) || (before.effect == EFFECT_CALL && !(PRESERVED_REGISTERS >> reg & 1)))
            break;
        bool only_reads = before.effect == EFFECT_STORE || before.effect == EFFECT_COMPARE;
        if ((before.reg == reg && !only_reads) || loads_register(&before, reg) ||
            (before.base == reg && before.base_change))
            return index;
    }
    return NOT_FOUND;
}

/* Whether a branch from before the instruction at `index` goes past it, and so may bring another value. */
static bool is_bypassed(struct bytes code, uint64_t start, int index)
{
    for (int i = 0; i < index; i++) {
        uint64_t target = decode_at(code, start, i).target;
        if (target > start + (uint64_t)index * INSTRUCTION_BYTES && target < start + code.size)
            return true;
    }
    return false;
}

/* adrp, ldr and blr need not be together: a compiler moves the first two out of a loop. */
static uint64_t slot_of_call(struct bytes code, uint64_t start)
{
    int load_at = find_write(code, LAST, (int)field(word_at(code, LAST), 9, 5));
    if (load_at == NOT_FOUND || !is_encoding(word_at(code, (size_t)load_at),
                                             (struct encoding){0xf9400000, ANY_IMM12 | ANY_RN | ANY_RD}))
        return 0;
    int page_at = find_write(code, load_at, decode_at(code, start, load_at).base);
    if (page_at == NOT_FOUND || is_bypassed(code, start, page_at) || is_bypassed(code, start, load_at))
        return 0;
    uint32_t together[] = {word_at(code, (size_t)page_at), word_at(code, (size_t)load_at)};
    return arch_variable_address(BYTES_OF(together), start + (uint64_t)page_at * INSTRUCTION_BYTES);
}

struct call_destination arch_call_destination(const unsigned char code[LONGEST_LINKED_CALL_BYTES],
                                              uint64_t return_address)
{
    struct bytes all = {.at = code, .size = LONGEST_LINKED_CALL_BYTES};
    struct instruction call = decode_at(all, return_address - all.size, LAST);
    if (call.effect != EFFECT_CALL || call.target)
        return (struct call_destination){.address = call.effect == EFFECT_CALL ? call.target : 0};
    uint64_t slot = slot_of_call(all, return_address - all.size);
    return (struct call_destination){slot, .is_slot = slot != 0};
}
