#include "unwind/code/code.h"

#include "base/memory.h"
#include "elf/elf_file.h"

enum { BLOCK_BYTES = 96, SETTLING_BYTES = 48 };

size_t code_read_file(const void *file, uint64_t address, void *buffer, size_t size)
{
    return elf_file_read(file, address, buffer, size);
}

struct instruction code_decode(struct code *code, uint64_t address)
{
    code->decoded++;
    if (code_is_over_limit(code))
        return arch_decode((struct bytes){.at = code->window}, address);
    uint64_t into = address - code->window_address;
    bool reaches_end = code->window_size < sizeof code->window;
    if (into >= code->window_size || (code->window_size - into < MAX_INSTRUCTION_BYTES && !reaches_end)) {
        code->window_address = address;
        code->window_size = code->read(code->source, address, code->window, sizeof code->window);
        into = 0;
    }
    return arch_decode((struct bytes){.at = code->window + into, .size = code->window_size - into}, address);
}

struct nearby_code code_read_nearby(const struct code *code, uint64_t address)
{
    struct nearby_code around = {0};
    /* The first bytes may lie before the start of the segment, and then cannot be read. */
    for (size_t skipped = 0; skipped <= NEARBY_BYTES; skipped += MIN_INSTRUCTION_BYTES) {
        size_t got = code->read(code->source, address - NEARBY_BYTES + skipped, around.bytes + skipped,
                                sizeof around.bytes - skipped);
        if (skipped + got >= NEARBY_BYTES && got > 0)
            break;
    }
    return around;
}

uint64_t code_block_start(struct code *code, uint64_t pc)
{
    /* Decoding that begins in the middle of an instruction finds the true boundaries within a few more. */
    uint64_t address = pc - MIN(pc, BLOCK_BYTES + SETTLING_BYTES), start = pc;
    while (address < pc) {
        if (start == pc && pc - address <= BLOCK_BYTES)
            start = address;
        struct instruction instruction = code_decode(code, address);
        address += instruction.size;
        if (transfers_control(instruction.effect))
            start = pc;
    }
    return address == pc ? start : pc;
}
