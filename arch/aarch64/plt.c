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

/* A call through a slot takes three instructions, which need not be together. */
struct call_destination arch_call_destination(const unsigned char code[LONGEST_LINKED_CALL_BYTES],
                                              uint64_t return_address)
{
    struct bytes last = {.at = code + LONGEST_LINKED_CALL_BYTES - INSTRUCTION_BYTES,
                         .size = INSTRUCTION_BYTES};
    struct instruction call = arch_decode(last, return_address - INSTRUCTION_BYTES);
    return (struct call_destination){.address = call.effect == EFFECT_CALL ? call.target : 0};
}
