/* Decides how to leave the frame that stands at a position: from Go's table, the unwind tables, or the code.
 * This is the part of a walk that parses a module's file. Its answers are plain data, so it can run in
 * another process. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/cfi_program.h"

enum site_kind {
    SITE_NO_RULE,
    SITE_STEP,
    SITE_ROOT,
    SITE_CLONE_RETURN, /* a root in the new thread, a step in the old one */
    SITE_NO_CALL,      /* nothing returns here: the stack is corrupt, or the step before was wrong */
};

enum { FP_OFFSET_VARIES = -1 };

struct site_query {
    struct code_position position; /* in the file's own addresses */
    bool for_fp_offset;            /* which is then all of the answer */
};

/* The flags are those of struct site. */
struct site_answer {
    uint8_t kind;
    bool uncalled, interrupts, other_stack;
    int64_t fp_offset;          /* fp - sp, or FP_OFFSET_VARIES */
    struct cfi_program program; /* where site_answer_steps() */
};

static inline bool site_answer_steps(const struct site_answer *answer)
{
    return answer->kind == SITE_STEP || answer->kind == SITE_CLONE_RETURN;
}

/* `file` must outlive the reader. */
struct site_reader *site_reader_create(struct elf_file *file);
void site_reader_destroy(struct site_reader *reader);
struct site_answer site_reader_answer(struct site_reader *reader, struct site_query query);

/* Has site readers run elsewhere. A file is known by its descriptor. */
struct site_service {
    /* False where there is no answer, for now or for good. */
    bool (*ask)(struct site_service *service, uint32_t module, int fd, struct site_query query,
                struct site_answer *answer);
    /* Before the descriptor is closed. */
    void (*forget)(struct site_service *service, int fd);
};
