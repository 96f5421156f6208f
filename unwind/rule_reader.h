/* Works out the unwind rule for a position: from a runtime's own table, the unwind tables, or the code. This
 * is the part of a walk that parses a module's file. Its answers are plain data, so it can run in another
 * process. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/cfi_program.h"

enum rule_kind {
    RULE_NONE,
    RULE_STEP,
    RULE_ROOT,
    RULE_CLONE_RETURN, /* a root in the new thread, a step in the old one */
    RULE_NO_CALL,      /* no call returns here: the stack is corrupt, or the step before was wrong */
};

/* What a rule says of its frame, apart from where the caller's registers are. */
struct rule_traits {
    uint8_t kind;
    uint8_t frame_kind; /* as in struct frame */
    bool uncalled;      /* it is returned to without having made a call, as a signal trampoline is */
    bool interrupts;    /* the next frame's pc is that of an interrupted instruction, not a return address */
    bool other_stack;   /* the next frame may be on another stack */
    bool by_sp;         /* its caller is found from sp alone */
    bool lands;         /* an exception: what the frame has saved is being replaced with an outer frame's */
};

enum { FP_OFFSET_VARIES = -1 };

struct rule_query {
    struct code_position position; /* in the file's own addresses */
    bool for_fp_offset;            /* asks for `fp_offset` instead of the rule */
};

struct rule_answer {
    struct rule_traits traits;
    struct cfi_program program; /* where rule_answer_steps() */
    int64_t fp_offset;          /* fp - sp, or FP_OFFSET_VARIES */
};

static inline bool rule_answer_steps(const struct rule_answer *answer)
{
    return answer->traits.kind == RULE_STEP || answer->traits.kind == RULE_CLONE_RETURN;
}

struct rule_answer rule_from_layout(struct frame_layout layout);

/* The hook through which a runtime gives rules for its own code: the first member of its own struct. */
struct rule_source {
    /* False for a position outside that code. `code` reads the module's file. */
    bool (*find)(struct rule_source *source, struct code *code, struct code_position position,
                 struct rule_answer *answer);
    void (*destroy)(struct rule_source *source);
    uint8_t frame_kind; /* of the frames that it has rules for */
};

/* NULL for a file that has no such code. `file` outlives the source. */
typedef struct rule_source *rule_source_opener(const struct elf_file *file);

/* `file` must outlive the reader. `open_source` may be NULL. */
struct rule_reader *rule_reader_create(struct elf_file *file, rule_source_opener *open_source);
void rule_reader_destroy(struct rule_reader *reader);
struct rule_answer rule_reader_answer(struct rule_reader *reader, struct rule_query query);

/* Runs the readers in another process, which knows each file by its descriptor. */
struct rule_service {
    /* False where there is no answer, for now or for good. */
    bool (*ask)(struct rule_service *service, uint32_t module, int fd, struct rule_query query,
                struct rule_answer *answer);
    /* Call it before the descriptor is closed. */
    void (*forget)(struct rule_service *service, int fd);
};
