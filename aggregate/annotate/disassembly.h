/* One function's machine code, with the time of each instruction. For an inlined function, it is the code of
 * the functions that it was inlined into. */
#pragma once

#include "aggregate/annotate/lines.h"
#include "aggregate/annotate/source_texts.h"
#include "arch/disassembler.h"

struct annotated_instruction {
    uint64_t address;
    uint16_t machine;
    unsigned char code[LONGEST_INSTRUCTION_OF_ANY_MACHINE], size; /* 0 where the code was not kept */
    const char *target; /* the function that it calls or jumps to; for an indirect call, the most sampled one;
                           or NULL */
    const char *file;   /* the real function's own line; "" and 0 where that is not known */
    uint32_t line;
    const char *source;  /* that line's text, or NULL */
    const char *inlined; /* the innermost inlined function, or "" */
    struct sum sum;      /* exclusive: at this instruction; inclusive: also in what it calls */
};

/* A contiguous, sampled piece of a function that is not inlined. If its code was not kept, as for a JIT, it
 * lists only the sampled addresses. */
struct annotated_piece {
    uint32_t module, function;
    struct annotated_instruction *instructions;
    size_t instruction_count;
};

struct disassembly {
    struct annotated_piece *pieces;
    size_t piece_count;
    bool recursive; /* each sample then counts at the deepest call only */
    struct intern_table texts;
};

/* Fails in the static build, which has no disassembler. */
bool disassembly_check_build(struct error *err);
/* Fails without the disassembler for the processor that the profile's code is from. */
bool disassembly_check(const struct profile *profile, struct error *err);
/* Needs disassembly_check(). The result borrows from `texts`, which serves any number of functions. */
struct disassembly annotate_code(const struct selection *selection, uint32_t label,
                                 struct source_texts *texts);
void disassembly_clear(struct disassembly *disassembly);
/* Its text is "" where the code was not kept. Formatting is slow, so it is done only for the rows that are
 * shown. */
struct instruction_text disassembly_spell(const struct annotated_instruction *instruction);
