/* What attach/ takes from a thread and unwind/ walks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct registers {
    uint64_t pc, sp;
    uint64_t by_dwarf_number[32]; /* pc and sp are here too */
    uint32_t known;               /* a bit per DWARF number; a blocked thread shows only some */
};

struct snapshot {
    struct registers registers;
    uint64_t stack_address; /* where `stack` begins in the target: at sp's red zone */
    size_t stack_size;
    unsigned char *stack;
};
