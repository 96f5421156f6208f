#include "arch/plt.h"

#include "arch/instruction.h"
#include "base/bytes.h"

#include <elf.h>

enum slot_filler arch_slot_filler(uint32_t relocation_type)
{
    if (relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT)
        return SLOT_SYMBOL;
    return relocation_type == R_X86_64_IRELATIVE ? SLOT_RESOLVER : SLOT_OTHER;
}

static size_t size_if_begins(struct bytes code, const char *opcode, size_t size)
{
    return code.size >= size && memcmp(code.at, opcode, strlen(opcode)) == 0 ? size : 0;
}

uint64_t arch_stub_slot(struct bytes code, uint64_t address)
{
    /* Only these may come before the jump. Others would make a stub of the middle of another. */
    size_t at = size_if_begins(code, "\xf3\x0f\x1e\xfa", 4);   /* endbr64 */
    at += size_if_begins(bytes_from(code, at), "\x41\xbb", 6); /* mov $index, %r11d, in mold's */
    struct instruction jump = arch_decode(bytes_from(code, at), address + at);
    return jump.effect == EFFECT_LINKED_JUMP ? address + at + jump.size + jump.amount : 0;
}

struct call_destination arch_call_destination(const unsigned char code[LONGEST_LINKED_CALL_BYTES],
                                              uint64_t return_address)
{
    /* call NAME and call *NAME@GOTPCREL(%rip) both end in a distance. */
    int32_t distance;
    const unsigned char *operand = code + LONGEST_LINKED_CALL_BYTES - sizeof distance;
    memcpy(&distance, operand, sizeof distance);
    bool is_slot = operand[-2] == 0xff && operand[-1] == 0x15;
    return (struct call_destination){is_slot || operand[-1] == 0xe8 ? return_address + distance : 0, is_slot};
}
