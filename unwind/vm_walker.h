/* The hook through which a virtual machine that describes its generated code takes a walk across that code.
 */
#pragma once

#include "unwind/code/code.h"
#include "unwind/unwind.h"

/* A frame, as the walk and the VM's walker hand it to each other. */
struct vm_position {
    struct code_position code;
    uint64_t sp, fp;
    bool has_fp;
};

struct walk_state;

/* Each of these two gives false if the walk has ended. */
bool vm_walk_read(struct walk_state *state, uint64_t stack_address, uint64_t *word);
bool vm_walk_add(struct walk_state *state, struct frame frame, uint64_t sp);
/* A register's value in the frame at which the crossing began. */
bool vm_walk_register(struct walk_state *state, unsigned dwarf_number, uint64_t *value);
/* Takes off what pointer authentication has added. */
uint64_t vm_walk_strip_signature(const struct walk_state *state, uint64_t return_address);
size_t vm_walk_depth(const struct walk_state *state);
/* Gives false. */
bool vm_walk_end(struct walk_state *state, enum walk_end end);

enum vm_verdict {
    VM_FRAMES_TRUE,
    VM_FRAMES_OUTDATED, /* they came from what the VM has since replaced. That is now forgotten */
    VM_FRAMES_DOUBTFUL, /* the VM may have replaced something between the snapshot and the walk */
};

/* The first member of its own struct. It reads the VM's memory, so it has no part in a cached walk. */
struct vm_walker {
    /* The thread stood where it is walked at `taken_ns`, and still does unless it `may_have_moved`. */
    void (*begin)(struct vm_walker *walker, uint64_t taken_ns, bool may_have_moved);
    /* Reads nothing, so a cached walk asks it too. */
    bool (*owns)(struct vm_walker *walker, uint64_t address);
    /* Adds the frames from `position` on, and moves it to the first that is not the VM's. False if the walk
     * has ended. */
    bool (*cross)(struct vm_walker *walker, struct walk_state *state, struct vm_position *position);
    enum vm_verdict (*end)(struct vm_walker *walker);

    /* Up to `most` characters of a thread's name, or NULL. The caller frees it. A thread that `has_name` from
     * an earlier call may keep that. */
    char *(*thread_name)(struct vm_walker *walker, pid_t tid, const char *kernel_name, bool has_name,
                         size_t most);
    void (*destroy)(struct vm_walker *walker);
};

/* Takes over `walker`, which may be NULL, and destroys the one before. */
void address_space_set_vm(struct address_space *space, struct vm_walker *walker);
struct vm_walker *address_space_vm(const struct address_space *space);
