#include "arch/disassembler.h"

#include "arch/instruction.h"
#include "base/memory.h"

static const struct disassembler *disassembler_of(uint16_t machine)
{
    return machine == EM_AARCH64 ? &aarch64_disassembler : &x86_64_disassembler;
}

bool disassembler_is_left_out(const char *processor, const char *library, struct error *err)
{
    fail_usage(err, "this build of stakeout has no disassembler for %s: it is static, or made without %s",
               processor, library);
    return fail_hint(err, "record with -o NAME.stakeout, and open that with a full build");
}

bool disassembler_is_built(uint16_t machine)
{
    return disassembler_of(machine)->text;
}

bool disassembler_check(uint16_t machine, struct error *err)
{
    return disassembler_of(machine)->check(err);
}

struct instruction_outline disassembler_outline(uint16_t machine, struct bytes code, uint64_t address)
{
    const struct disassembler *disassembler = disassembler_of(machine);
    unsigned size = disassembler->size(code);
    struct instruction_outline outline = {.size = (unsigned)MIN(size, code.size)};
    if (machine == ELF_MACHINE) {
        struct instruction decoded = arch_decode(code, address);
        outline.is_call = decoded.effect == EFFECT_CALL;
        outline.target = decoded.target;
    } else if (disassembler->find_target) {
        disassembler->find_target(code, address, &outline);
    }
    return outline;
}

struct instruction_text disassembler_text(uint16_t machine, struct bytes code, uint64_t address)
{
    return disassembler_of(machine)->text(code, address);
}
