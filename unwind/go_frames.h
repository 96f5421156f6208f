/* What Go's own function table says of a frame. Every Go program since 1.18 has it, stripped or not. */
#pragma once

#include "elf/elf_file.h"

enum go_role {
    GO_ORDINARY,
    GO_ROOT,           /* the outermost function of a goroutine or thread */
    GO_SWITCHES_STACK, /* and comes back */
    GO_LEAVES_STACK,   /* for good: from then on it is the outermost of the system stack */
    GO_INJECTED,       /* the runtime makes it look called from an interrupted instruction */
};

struct go_frame {
    uint64_t function_start;
    int64_t size; /* from sp to the return address */
    enum go_role role;
};

/* NULL for a file without such a table. `file` must outlive the result, which the caller frees. */
struct go_frames *go_frames_create(struct elf_file *file);
bool go_frames_find(const struct go_frames *table, uint64_t address, struct go_frame *frame);
