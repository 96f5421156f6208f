/* One function's machine code, with the time of each instruction. For a function that was inlined, that of
 * the functions that hold its copies. */
#pragma once

#include "aggregate/annotate/lines.h"
#include "aggregate/annotate/source_texts.h"
#include "arch/disassembler.h"
#include "arch/instruction.h"

struct annotated_instruction {
    uint64_t address;
    unsigned char code[MAX_INSTRUCTION_BYTES], size; /* 0 where the code was not kept */
    const char *target; /* the function that it calls or jumps to; if indirectly, the usual one; or NULL */
    const char *file;   /* the real function's own line; "" and 0 where that is not known */
    uint32_t line;
    const char *source;  /* that line's text, or NULL */
    const char *inlined; /* the innermost inlined function, or "" */
    struct sum sum;      /* exclusive where the thread stood here, and inclusive also in what it calls */
};

/* An unbroken piece of a real function that was hit. Where its code was not kept, as a JIT's is not, only the
 * addresses that were hit. */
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
bool disassembly_check(struct error *err);
/* Needs disassembly_check(). The result borrows from `texts`, which serves any number of functions. */
struct disassembly annotate_code(const struct selection *selection, uint32_t label,
                                 struct source_texts *texts);
void disassembly_clear(struct disassembly *disassembly);
/* Its text is "" where the code was not kept. Spelling is slow, so it is left to whoever shows the row. */
struct instruction_text disassembly_spell(const struct annotated_instruction *instruction);
