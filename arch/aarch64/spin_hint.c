#include "arch/spin_hint.h"

#include "arch/aarch64/encoding.h"

/* `yield` takes no time on most processors, so Rust, HotSpot and many databases wait with `isb`. */
bool arch_is_spin_hint(struct bytes instruction)
{
    uint32_t word = word_at(instruction, 0);
    return word == 0xd503203f /* yield */ || word == 0xd503205f /* wfe */ || word == 0xd5033fdf /* isb */;
}

bool arch_may_have_spin_hint(struct bytes code)
{
    for (size_t at = 0; at < code.size; at += INSTRUCTION_BYTES)
        if (arch_is_spin_hint(bytes_from(code, at)))
            return true;
    return false;
}

/* An exclusive access, a compare-and-swap, or an operation in memory. A load that only acquires is none. */
bool arch_is_atomic(struct bytes instruction)
{
    uint32_t word = word_at(instruction, 0);
    if (field(word, 29, 24) == 0x08)
        return !field(word, 23, 23) || field(word, 21, 21);
    return (word & 0x3f200c00) == 0x38200000 && field(word, 15, 12) <= 8;
}
