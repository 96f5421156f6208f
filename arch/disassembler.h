/* Instructions as text, through Zydis. */
#pragma once

#include "machine.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { INSTRUCTION_TEXT_SIZE = 128 };

struct instruction_text {
    unsigned size;
    bool is_call;
    char text[INSTRUCTION_TEXT_SIZE];
};

/* False in the static build, and in one made without Zydis 4. */
bool arch_can_disassemble(void);

/* Each of these takes the `size` bytes, at least one, that are left of some code. */

/* How far on the next instruction can begin: 1 where that is not known. */
unsigned arch_instruction_size(const unsigned char *code, size_t size);
/* Where a direct call or jump leads, or 0 for another instruction. Needs no disassembler. */
uint64_t arch_branch_target(const unsigned char *code, size_t size, uint64_t address);
/* A byte that begins no instruction is "(bad)". */
struct instruction_text arch_disassemble(const unsigned char *code, size_t size, uint64_t address);
