/* A libunwind cursor, with accessors that read a snapshot, or a stopped thread through libunwind-ptrace.
 * libunwind compiles a rule once, to its "register state", and steps from frame to frame by applying those.
 */
#pragma once

#include "unwind/cfi_program.h"
#include "unwind/unwind.h"

struct cursor *cursor_create(void);
void cursor_destroy(struct cursor *cursor);

/* Equal programs share a rule, which holds in any process and lives as long as the cursor. NULL if
 * libunwind refuses the program. */
const struct compiled_rule *cursor_compile(struct cursor *cursor, const struct cfi_program *program);

/* Starts at the thread's innermost frame. `snapshot` is borrowed until the next call. */
bool cursor_begin(struct cursor *cursor, const struct target_process *process,
                  const struct snapshot *snapshot, enum walk_source source);

/* Goes on at an outer frame, of which no other register is known. `fp` may be NULL. Not for a walk in place.
 */
bool cursor_move(struct cursor *cursor, uint64_t pc, uint64_t sp, const uint64_t *fp);

enum step_outcome {
    STEP_DONE,
    STEP_LEFT_COPY,
    STEP_NEEDS_FP, /* the cursor has not moved: supply fp, and step again */
    STEP_NEEDS_REGISTER,
    STEP_FAILED,
};

struct cursor_step {
    uint64_t pc, sp; /* of the caller */
    bool read_stack; /* false where the step needed only registers */
};

enum step_outcome cursor_step(struct cursor *cursor, const struct compiled_rule *rule,
                              struct cursor_step *step);
/* Reads the stack as a step would. */
enum step_outcome cursor_read(struct cursor *cursor, uint64_t address, uint64_t *word);
/* Sets the thread's fp, which no frame so far has changed. */
void cursor_supply_fp(struct cursor *cursor, uint64_t fp);
/* A register's value in the current frame. */
bool cursor_register(struct cursor *cursor, unsigned dwarf_number, uint64_t *value);
/* Takes off what pointer authentication has added. A step's pc has had that done. */
uint64_t cursor_strip_signature(const struct cursor *cursor, uint64_t return_address);
