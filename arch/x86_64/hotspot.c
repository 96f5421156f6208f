#include "arch/hotspot.h"

enum { RDX = 1, RBX = 3, R13 = 13, PUSH_R13_BYTES = 2 };

/* The one bit that is set of the four "remapped" bits lies just below the address. */
uint64_t arch_hotspot_uncolor(uint64_t pointer)
{
    enum { REMAPPED_SHIFT = 12, REMAPPED_MASK = 0xf };
    unsigned remapped = pointer >> REMAPPED_SHIFT & REMAPPED_MASK;
    return remapped ? pointer >> (REMAPPED_SHIFT + 1 + __builtin_ctz(remapped)) : 0;
}

struct hotspot_registers arch_hotspot_registers(unsigned jdk_version)
{
    (void)jdk_version;
    return (struct hotspot_registers){RBX, R13, R13, RDX};
}

/* Below the method: from JDK 9 on its class's mirror, then profile data, the pool's cache and the locals. */
struct interpreted_layout arch_hotspot_interpreted_layout(unsigned jdk_version)
{
    int bytecode_pointer = (jdk_version < 9 ? -7 : -8) * WORD_BYTES;
    return (struct interpreted_layout){-1 * WORD_BYTES, -3 * WORD_BYTES, bytecode_pointer,
                                       bytecode_pointer - WORD_BYTES};
}

size_t arch_hotspot_frame_made_after(struct bytes code)
{
    /* push %rax; push %rbp; mov %rsp, %rbp; push %r13 */
    static const unsigned char pattern[] = {0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55};
    const unsigned char *found = code.size ? memmem(code.at, code.size, pattern, sizeof pattern) : NULL;
    return found ? (size_t)(found - code.at) + sizeof pattern - PUSH_R13_BYTES : 0;
}

/* test %eax, (memory) */
bool arch_hotspot_is_poll(struct bytes code)
{
    enum { REX_B = 0x41, TEST = 0x85, MODE_AND_REGISTER = 0xf8, WITH_DISPLACEMENT = 0x40 };
    size_t at = bytes_number_at(code, 0, 1) == REX_B;
    return bytes_number_at(code, at, 1) == TEST &&
           (bytes_number_at(code, at + 1, 1) & MODE_AND_REGISTER & ~WITH_DISPLACEMENT) == 0;
}

const uint64_t arch_hotspot_code_alignment = 32, arch_hotspot_deopt_handler_bytes = 17;
