#include "arch/hotspot.h"

#include "arch/aarch64/encoding.h"

uint64_t arch_hotspot_uncolor(uint64_t pointer)
{
    enum { COLOR_BITS = 16 };
    return pointer >> COLOR_BITS;
}

struct hotspot_registers arch_hotspot_registers(unsigned jdk_version)
{
    return (struct hotspot_registers){
        .method = 12, .sender_sp = jdk_version < 20 ? 13 : 19, .bytecode_pointer = 22, .throwing_pc = 3};
}

/* Below the method: profile data; from JDK 9 on a spare word and the class's mirror; then the pool's cache
 * and the locals. */
struct interpreted_layout arch_hotspot_interpreted_layout(unsigned jdk_version)
{
    int bytecode_pointer = (jdk_version < 9 ? -7 : -9) * WORD_BYTES;
    return (struct interpreted_layout){-1 * WORD_BYTES, -3 * WORD_BYTES, bytecode_pointer,
                                       bytecode_pointer - WORD_BYTES};
}

/* The frame record is stored after most other words. The caller's sp comes later still, and the JDKs differ
 * in what lies between. */
size_t arch_hotspot_frame_made_after(struct bytes code)
{
    int64_t record = 0;
    bool has_fp = false, has_method = false, has_sender_sp = false;
    for (size_t at = 0; at < code.size; at += INSTRUCTION_BYTES) {
        struct instruction next = arch_decode(bytes_from(code, at), 0);
        bool stores_pair = next.effect == EFFECT_STORE && next.is_pair && next.base == REGISTER_SP;
        if (stores_pair && next.reg == REGISTER_FP && next.amount > 0)
            record = next.amount;
        has_method |= stores_pair && next.second == (int)arch_hotspot_registers(0).method && next.amount > 0;
        has_fp |= record && next.effect == EFFECT_ASSIGN && next.reg == REGISTER_FP;
        has_sender_sp |= record && stores_pair && next.amount == record - 2 * WORD_BYTES;
        if (has_fp && has_method && has_sender_sp)
            return at + INSTRUCTION_BYTES;
    }
    return 0;
}

/* ldr wzr, [register] */
bool arch_hotspot_is_poll(struct bytes code)
{
    return is_encoding(word_at(code, 0), (struct encoding){0xb940001f, ANY_RN});
}

const uint64_t arch_hotspot_code_alignment = 32, arch_hotspot_deopt_handler_bytes = 16;
