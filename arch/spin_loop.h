/* Recognises a busy wait by the instruction with which a program tells the processor of it: `pause` on
 * x86-64, and `yield`, `wfe` or `isb` on aarch64. */
#pragma once

#include "base/bytes.h"

struct spin_range {
    uint64_t start, end;
};

/* The instructions that a thread runs while it spins: each such hint, the one after it, at which its time is
 * sampled, and the shortest loop through it, if that is short, less its atomic instructions. `code` begins
 * with an instruction, at `address`. The caller frees them. */
struct spin_range *arch_find_spin_code(struct bytes code, uint64_t address, size_t *count);
