/* The interpreter's code, which is a row of codelets: one for each bytecode, and for each kind of entry. */
#pragma once

#include "runtime/hotspot/vm.h"

/* What an address of it says of the method that runs there. */
struct interpreter_place {
    struct code_range codelet;
    /* False before fp is set, and after it has been given back: fp is then the caller's. */
    bool has_frame;
    uint64_t frame_made;  /* in a method's entry: where fp has just been set; or 0 */
    bool is_return_entry; /* Java methods return only to those */
    bool is_deopt_entry;
    const char *call; /* what a call from here to the VM is for, where that can wait for long; or NULL */
};

bool hotspot_interpreter_place(const struct hotspot_vm *vm, struct code *code, uint64_t pc,
                               struct interpreter_place *place);
