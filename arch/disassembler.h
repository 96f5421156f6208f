/* Instructions as text, through Zydis. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { INSTRUCTION_TEXT_SIZE = 128 };

struct instruction_text {
    char text[INSTRUCTION_TEXT_SIZE];
};

/* False in the static build, and in one made without Zydis 4. */
bool arch_can_disassemble(void);

/* The length of the instruction at `code`, of which `size` bytes can be read. 1 if it is invalid, or if there
 * is no disassembler. */
unsigned arch_instruction_size(const unsigned char *code, size_t size);
/* A byte that begins no instruction is "(bad)". */
struct instruction_text arch_disassemble(const unsigned char *code, size_t size, uint64_t address);
