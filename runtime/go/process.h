/* Reads the variables and types of Go's runtime in a process. A stripped program has no symbols for them, but
 * the runtime's own functions refer to them. They are read from memory, where their pointers are relocated.
 */
#pragma once

#include "symbols/symbols.h"
#include "target/target.h"

struct go_process {
    struct target *target;
    pid_t pid, tid;
    /* Of the module that has the runtime. */
    struct symbols *symbols;
    struct module_load load;
};

enum { MOST_GO_REFERENCES = 256 };

struct go_references {
    uint64_t addresses[MOST_GO_REFERENCES];
    size_t count;
};

/* The addresses in the module that the function's code refers to, and those that are stored there: code for
 * dynamic linking goes through a table. Which is which must be told from what they hold. */
struct go_references go_references_of(const struct go_process *process, const char *function);

/* False unless all those bytes are the module's. */
bool go_read_static(const struct go_process *process, uint64_t address, void *buffer, size_t size);
bool go_begins_function(const struct go_process *process, uint64_t address);
