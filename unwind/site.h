/* Decides how to leave the frame that stands at a position: from Go's table, the unwind tables, or the code.
 */
#pragma once

#include "unwind/elf_file.h"
#include "unwind/stepper.h"

enum site_kind {
    SITE_NO_RULE,
    SITE_STEP,
    SITE_ROOT,
    SITE_CLONE_RETURN, /* a root in the new thread, a step in the old one */
    SITE_NO_CALL,      /* nothing returns here: the stack is corrupt, or the step before was wrong */
};

struct site {
    const struct rule *rule;
    uint8_t kind;
    bool uncalled;    /* it is returned to without having made a call */
    bool interrupts;  /* the next frame stands at an instruction, not after a call */
    bool other_stack; /* the next frame may be anywhere */
};

/* The sites of one ELF file, in its own addresses, each worked out once. */
struct site_table *site_table_create(struct elf_file *file, struct stepper *stepper);
void site_table_destroy(struct site_table *table);
struct site site_table_find(struct site_table *table, struct code_position position);
/* fp - sp at that position, if the function's code fixes it. */
bool site_table_fp_offset(struct site_table *table, struct code_position position, int64_t *offset);

/* For code that has no file and may change: frame pointers are all there is. */
struct site site_in_generated_code(struct code *code, struct code_position position, struct stepper *stepper);
