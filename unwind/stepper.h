/* libunwind, and what it reads through: compiles rules once, and steps from frame to frame with them. */
#pragma once

#include "unwind/cfi_program.h"
#include "unwind/unwind.h"

struct stepper *stepper_create(const struct unwind_host *host);
void stepper_destroy(struct stepper *stepper);

/* Equal programs share a rule, which holds in any process and lives as long as the stepper. NULL if
 * libunwind refuses the program. */
const struct rule *stepper_rule(struct stepper *stepper, const struct cfi_program *program);

/* Stands at the thread's innermost frame. `snapshot` is borrowed until the next call. */
bool stepper_begin(struct stepper *stepper, pid_t tid, const struct snapshot *snapshot,
                   enum walk_source source);

enum step_outcome {
    STEP_DONE,
    STEP_LEFT_COPY,
    STEP_NEEDS_FP, /* the frame has not been left: supply it and step again */
    STEP_NEEDS_REGISTER,
    STEP_FAILED,
};

struct step {
    uint64_t pc, sp; /* of the caller */
    bool read_stack;
};

enum step_outcome stepper_step(struct stepper *stepper, const struct rule *rule, struct step *step);
/* Sets the thread's fp, which no frame so far has changed. */
void stepper_supply_fp(struct stepper *stepper, uint64_t fp);
/* A register's value in the current frame. */
bool stepper_register(struct stepper *stepper, unsigned dwarf_number, uint64_t *value);
