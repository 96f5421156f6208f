/* Instructions as text: those of x86-64 through Zydis, and those of aarch64 through Capstone. Every build can
 * have both, since a recording may come from either processor. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { INSTRUCTION_TEXT_SIZE = 128, LONGEST_INSTRUCTION_OF_ANY_MACHINE = 15 };

struct instruction_text {
    char text[INSTRUCTION_TEXT_SIZE];
};

/* What a listing needs of each instruction, shown or not. */
struct instruction_outline {
    unsigned size; /* never 0, nor more than there is */
    bool is_call;
    uint64_t target; /* of a call or a jump; 0 if that is computed */
};

/* `machine` is the processor's number in an ELF header. `code` is not empty, and begins at `address`. */

/* False in the static build, and in one made without the library for that machine. */
bool disassembler_is_built(uint16_t machine);
/* Fails there, and where that library cannot be loaded. */
bool disassembler_check(uint16_t machine, struct error *err);
/* For this build's own machine, it needs no library. Without one, the size is the least that there can be. */
struct instruction_outline disassembler_outline(uint16_t machine, struct bytes code, uint64_t address);
/* Needs disassembler_check(). */
struct instruction_text disassembler_text(uint16_t machine, struct bytes code, uint64_t address);

/* For arch/ only. */
struct disassembler {
    bool (*check)(struct error *err);
    unsigned (*size)(struct bytes code);
    /* Sets `is_call` and `target`. */
    void (*find_target)(struct bytes code, uint64_t address, struct instruction_outline *outline);
    struct instruction_text (*text)(struct bytes code, uint64_t address);
};

extern const struct disassembler x86_64_disassembler, aarch64_disassembler;

/* Says that this build lacks `library`, and returns false. */
bool disassembler_is_left_out(const char *processor, const char *library, struct error *err);
