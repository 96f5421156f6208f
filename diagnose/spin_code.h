/* Whether a thread that runs at an address is in a busy wait, judged by the machine code. */
#pragma once

#include "arch/spin_loop.h"
#include "symbols/symbols.h"

/* The busy waits of one piece of a function. */
struct spin_code {
    struct spin_range *ranges;
    size_t count;
};

/* `start` and `end` are those of a struct symbol_answer. */
struct spin_code spin_code_read(struct symbols *symbols, uint64_t start, uint64_t end);
bool spin_code_has(const struct spin_code *code, uint64_t address);
void spin_code_clear(struct spin_code *code);
