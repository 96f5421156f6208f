/* What disassembly needs besides the bytes, once the binary is gone: the line of every instruction, and the
 * names of the functions that it calls. They are kept as text, which docs/recordings.md describes. */
#pragma once

#include "aggregate/archive.h"
#include "symbols/symbols.h"

/* Applies from `offset` up to the next note's. */
struct line_note {
    uint64_t offset;
    const char *file; /* the real function's own line: for inlined code, that of the call */
    uint32_t line;
    const char *inlined; /* the innermost inlined function, or "" */
};

struct target_note {
    uint64_t address;
    const char *name;
};

/* All its texts are printable. */
struct code_notes {
    struct line_note *lines;
    struct target_note *targets;
    size_t line_count, target_count;
};

/* Describes `size` bytes of code that lie at `start`. Targets that `symbols` cannot name keep the names that
 * `earlier`, which may be NULL, has for them: a debug file has no PLT to name them from. */
struct packed code_notes_write(uint16_t machine, const unsigned char *code, size_t size, uint64_t start,
                               struct symbols *symbols, const struct packed *earlier);
/* Skips what it does not understand. The texts go into `texts`. */
struct code_notes code_notes_read(const struct packed *packed, struct intern_table *texts);
void code_notes_clear(struct code_notes *notes);

/* The name for a branch to `address`, or NULL. */
const char *code_notes_target(const struct code_notes *notes, uint64_t address);
