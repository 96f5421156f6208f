#include "arch/disassembler.h"

enum { INSTRUCTION_BYTES = 4 };

static unsigned size_of(struct bytes code)
{
    (void)code;
    return INSTRUCTION_BYTES;
}

#if defined(STAKEOUT_STATIC) || defined(STAKEOUT_WITHOUT_CAPSTONE)

static bool check(struct error *err)
{
    return disassembler_is_left_out("aarch64", "Capstone", err);
}

const struct disassembler aarch64_disassembler = {.check = check, .size = size_of};

#else

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#define TEXT_OF(number) #number
#define LIBRARY_OF(version) "libcapstone.so." TEXT_OF(version)
#define LOAD(library, function) ((__typeof__(function) *)dlsym(library, #function))

/* It lasts as long as the process. */
static struct {
    csh handle;
    cs_insn *instruction;
    __typeof__(cs_disasm_iter) *decode;
} capstone;

/* The library has tables for a dozen processors, whose relocation would slow every start. */
static bool check(struct error *err)
{
    if (capstone.instruction)
        return true;
    void *library = dlopen(LIBRARY_OF(CS_API_MAJOR), RTLD_LAZY | RTLD_NODELETE);
    if (!library) {
        fail(err, "the disassembler for aarch64 cannot be loaded: %s", dlerror());
        return fail_hint(err, "install libcapstone%d, or capstone on Fedora and Arch", CS_API_MAJOR);
    }
    if (LOAD(library, cs_open)(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone.handle) != CS_ERR_OK)
        return fail(err, LIBRARY_OF(CS_API_MAJOR) " was built without aarch64");
    LOAD(library, cs_option)(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON);
    capstone.decode = LOAD(library, cs_disasm_iter);
    capstone.instruction = LOAD(library, cs_malloc)(capstone.handle);
    return capstone.instruction || fail(err, "out of memory");
}

/* Borrowed until the next call. NULL for one that Capstone does not know. */
static const cs_insn *decode(struct bytes code, uint64_t address)
{
    bool is_known = check(&(struct error){0}) &&
                    capstone.decode(capstone.handle, &code.at, &code.size, &address, capstone.instruction);
    return is_known ? capstone.instruction : NULL;
}

static void find_target(struct bytes code, uint64_t address, struct instruction_outline *outline)
{
    const cs_insn *instruction = decode(code, address);
    switch (instruction ? instruction->id : ARM64_INS_INVALID) {
    case ARM64_INS_BLR:
        outline->is_call = true;
        break;
    case ARM64_INS_BL:
    case ARM64_INS_B:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ: {
        const cs_arm64 *detail = &instruction->detail->arm64;
        outline->is_call = instruction->id == ARM64_INS_BL;
        outline->target = (uint64_t)detail->operands[detail->op_count - 1].imm;
        break;
    }
    default:
        break;
    }
}

/* Capstone 4 knows no extension of the instruction set, such as the atomic operations or SVE. */
static struct instruction_text text_of(struct bytes code, uint64_t address)
{
    struct instruction_text result = {.text = "(bad)"};
    const cs_insn *instruction = decode(code, address);
    if (instruction)
        snprintf(result.text, sizeof result.text, "%.24s%s%.100s", instruction->mnemonic,
                 *instruction->op_str ? " " : "", instruction->op_str);
    else if (code.size >= INSTRUCTION_BYTES)
        snprintf(result.text, sizeof result.text, ".inst 0x%08" PRIx64,
                 bytes_unsigned(&code, INSTRUCTION_BYTES));
    return result;
}

const struct disassembler aarch64_disassembler = {check, size_of, find_target, text_of};

#endif
