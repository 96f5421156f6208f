#include "arch/plt.h"

#include <elf.h>

enum slot_filler arch_slot_filler(uint32_t relocation_type)
{
    if (relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT)
        return SLOT_SYMBOL;
    return relocation_type == R_X86_64_IRELATIVE ? SLOT_RESOLVER : SLOT_OTHER;
}

static bool skip(struct bytes *code, const char *opcode, size_t operand_size)
{
    size_t size = strlen(opcode);
    bool matches = code->size >= size && memcmp(code->at, opcode, size) == 0;
    if (matches)
        bytes_take(code, size + operand_size);
    return matches;
}

uint64_t arch_stub_slot(struct bytes code, uint64_t address)
{
    size_t size = code.size;
    skip(&code, "\xf3\x0f\x1e\xfa", 0); /* endbr64 */
    skip(&code, "\x41\xbb", 4);         /* mov $index, %r11d, in mold's */
    skip(&code, "\xf2", 0);             /* bnd */
    if (!skip(&code, "\xff\x25", 0))    /* jmp *slot(%rip) */
        return 0;
    int64_t distance = bytes_signed(&code, 4);
    return code.failed ? 0 : address + (size - code.size) + distance;
}
