/* Decides how to leave the frame that stands at a position: from Go's table, the unwind tables, or the code.
 * This is the part of a walk that parses a module's file. Its answers are plain data, so it can run in
 * another process. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/cfi_program.h"

enum rule_kind {
    RULE_NONE,
    RULE_STEP,
    RULE_ROOT,
    RULE_CLONE_RETURN, /* a root in the new thread, a step in the old one */
    RULE_NO_CALL,      /* nothing returns here: the stack is corrupt, or the step before was wrong */
};

enum { FP_OFFSET_VARIES = -1 };

struct rule_query {
    struct code_position position; /* in the file's own addresses */
    bool for_fp_offset;            /* which is then all of the answer */
};

/* The flags are those of struct unwind_rule. */
struct rule_answer {
    uint8_t kind;
    bool uncalled, interrupts, other_stack;
    int64_t fp_offset;          /* fp - sp, or FP_OFFSET_VARIES */
    struct cfi_program program; /* where rule_answer_steps() */
};

static inline bool rule_answer_steps(const struct rule_answer *answer)
{
    return answer->kind == RULE_STEP || answer->kind == RULE_CLONE_RETURN;
}

/* `file` must outlive the reader. */
struct rule_reader *rule_reader_create(struct elf_file *file);
void rule_reader_destroy(struct rule_reader *reader);
struct rule_answer rule_reader_answer(struct rule_reader *reader, struct rule_query query);

/* Has rule readers run elsewhere. A file is known by its descriptor. */
struct rule_service {
    /* False where there is no answer, for now or for good. */
    bool (*ask)(struct rule_service *service, uint32_t module, int fd, struct rule_query query,
                struct rule_answer *answer);
    /* Before the descriptor is closed. */
    void (*forget)(struct rule_service *service, int fd);
};
