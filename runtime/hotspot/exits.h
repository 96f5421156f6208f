/* Finds the caller from any instruction of generated code, by simulating that code up to a place where the
 * frame's layout is known: a return, a jump to a method, or a call that the VM has a record of. */
#pragma once

#include "runtime/hotspot/code_cache.h"
#include "unwind/code/simulation.h"

/* The caller's registers, in terms of the frame's own. `sp` may be unknown. */
struct hotspot_exit {
    struct symbolic pc, sp, fp;
    struct symbolic method; /* where the interpreter is about to make a frame for one */
};

/* For a frame whose caller's sp is `offset` bytes above that register. */
struct hotspot_exit hotspot_exit_at(unsigned base, int64_t offset);

/* For code that has just been called. */
struct hotspot_exit hotspot_exit_at_entry(void);

/* Searches within `range`. In the interpreter, `frame_made` is where the codelet has just set fp, or 0. */
bool hotspot_exit_find(const struct hotspot_vm *vm, const struct hotspot_blob *blob, struct code *code,
                       struct code_range range, uint64_t frame_made, struct code_position position,
                       struct hotspot_exit *exit);
