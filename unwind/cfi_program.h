/* The rules for one address, as call frame instructions that libunwind can take safely. Rules from every
 * source are put in this form, so that libunwind makes every step. */
#pragma once

#include "unwind/code/simulation.h"
#include "unwind/fde_index.h"

enum { MAX_PROGRAM_BYTES = 512 };

/* The data alignment factor is 1. A register that is not mentioned keeps its value. */
struct cfi_program {
    size_t size;
    /* The caller was interrupted, and its link register is restored too. So its pc is in the column
     * REGISTER_PC, and not in RETURN_ADDRESS_COLUMN. */
    bool has_pc_column;
    unsigned char instructions[MAX_PROGRAM_BYTES];
};

enum cfi_outcome {
    CFI_STEP,
    CFI_JUMP,     /* a step from code that was jumped to: the pc that it gives follows no call */
    CFI_ROOT,     /* the return address is undefined */
    CFI_NO_CFA,   /* the row does not define the CFA */
    CFI_UNUSABLE, /* damaged, or more than libunwind can follow */
};

/* What is compared with the function's code. */
struct cfi_summary {
    /* The CFA is `sp_to_cfa` above sp. Without a link register, the return address is just below it. */
    bool by_sp;
    int64_t sp_to_cfa;
    bool returns_by_link; /* the return address is still in the link register */
    bool saves_link_above_cfa;
    uint64_t saved; /* a bit for each register that is kept in the frame */
    bool finds_fp_by_fp;
};

/* The row of `fde` for `address`, as libdw reads it. libunwind trusts its input and refuses some that is
 * valid, so what would crash or hang it makes the row unusable, and what no walk needs is left out. */
enum cfi_outcome cfi_program_from_fde(struct cfi_program *program, const struct fde *fde, uint64_t address,
                                      struct cfi_summary *summary);
/* Makes PRESERVED_REGISTERS keep their values. False if there is no room. */
bool cfi_program_keep_registers(struct cfi_program *program);
void cfi_program_from_layout(struct cfi_program *program, struct frame_layout layout);
/* The CFA is `frame_size` above what `expression` gives. The return address is at the frame's bottom. */
void cfi_program_from_expression(struct cfi_program *program, struct bytes expression, int64_t frame_size);
/* For a caller that was interrupted. Its pc and link register are kept at those distances from the CFA. */
void cfi_program_from_interruption(struct cfi_program *program, int64_t sp_to_cfa, int64_t pc, int64_t link);
void cfi_program_for_signal_frame(struct cfi_program *program);
