/* What the sampler gives a runtime whose virtual machine is a library, and keeps its frames on the native
 * stack. */
#pragma once

#include "symbols/symbols.h"
#include "unwind/vm_walker.h"

enum { MOST_VM_EXPORTS = 24 };

/* The addresses of some of the library's variables. */
struct vm_exports {
    uint64_t addresses[MOST_VM_EXPORTS];
};

/* Its library in one process. */
struct loaded_vm {
    struct vm_exports exports;
    uint64_t bias;
};

struct vm_host {
    struct target_process *process; /* outlives the walker */
    /* The function's frame at line 0, in a module whose addresses are listed_address(). `function.file` is ""
     * where there is none. */
    struct frame (*list_function)(const struct vm_host *host, enum module_kind kind, const char *package,
                                  struct symbol_function function);
    void *functions, *owner; /* for that */
};
