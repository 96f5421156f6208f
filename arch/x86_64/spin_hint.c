#include "arch/spin_hint.h"

static const unsigned char pause_bytes[] = {0xf3, 0x90};

bool arch_may_have_spin_hint(struct bytes code)
{
    return code.size > 0 && memmem(code.at, code.size, pause_bytes, sizeof pause_bytes);
}

bool arch_is_spin_hint(struct bytes instruction)
{
    return bytes_equal(instruction, BYTES_OF(pause_bytes));
}

/* With a `lock` prefix, or an exchange with memory. */
bool arch_is_atomic(struct bytes instruction)
{
    enum { LOCK = 0xf0, OPERAND_SIZE = 0x66, REX = 0x40, XCHG = 0x86, REGISTER_OPERAND = 0xc0 };
    const unsigned char *at = instruction.at, *end = at + instruction.size;
    while (at + 1 < end && (*at == OPERAND_SIZE || (*at & 0xf0) == REX))
        at++;
    return *at == LOCK || (at + 1 < end && (*at & ~1) == XCHG && at[1] < REGISTER_OPERAND);
}
