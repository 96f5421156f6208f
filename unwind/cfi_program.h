/* Call frame instructions for one address alone, in a form that libunwind takes safely.
 * Every way of unwinding ends up as one of these, so that libunwind makes every step. */
#pragma once

#include "unwind/code/code.h"
#include "unwind/fde_index.h"

enum { MAX_PROGRAM_BYTES = 512 };

/* The instructions continue from a function's entry: the CFA is sp + 8, with the return address below it. */
struct cfi_program {
    size_t size;
    int8_t data_alignment;
    unsigned char instructions[MAX_PROGRAM_BYTES];
};

enum cfi_outcome {
    CFI_STEP,
    CFI_JUMP,     /* a step from code that was jumped to: the pc that it gives follows no call */
    CFI_ROOT,     /* the return address is undefined */
    CFI_UNUSABLE, /* damaged, or more than libunwind can follow */
};

/* The row of `fde` for `address`. libunwind trusts its input and refuses some that is valid, so what would
 * crash or hang it makes the row unusable, and what no walk needs is left out. */
enum cfi_outcome cfi_program_from_fde(struct cfi_program *program, const struct fde *fde, uint64_t address);
void cfi_program_from_layout(struct cfi_program *program, struct frame_layout layout);
/* `expression` gives the CFA. */
void cfi_program_from_expression(struct cfi_program *program, struct bytes expression);
void cfi_program_for_signal_frame(struct cfi_program *program);
