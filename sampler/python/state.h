/* What the sampler keeps of Python in each process and thread. The main loop writes it. CPU workers read the
 * atomic members, and a mix of old and new ones costs a sample at worst. */
#pragma once

#include "runtime/python/stack.h"
#include "target/thread.h"

/* An interpreter's file, as one process has loaded it. */
struct python_instance {
    struct python_instance *earlier;
    /* These never change. */
    uint64_t id; /* no other has it */
    struct python_runtime runtime;
    struct target *core; /* that holds its memory; NULL for a live one */
    uint32_t module, exec_count;
    bool has_own_pids; /* its process is in another PID namespace */

    struct python_thread *threads; /* as last listed */
    size_t thread_count;
    uint64_t listed_ns;
    uint64_t registry, registry_due_ns; /* as python_thread_registry() gave it, and when to ask again */
};

struct python_process {
    _Atomic(struct python_instance *) instance; /* the last that a stack has passed through, or NULL */
    struct python_instance *instances;          /* all of them, which last as long as the process */
};

/* After these, no Python frames are looked for. One alone may be from the thread's very start. */
enum { ENOUGH_NATIVE_WALKS = 2 };

struct python_hints {
    atomic_uint native_walks; /* so far, if none has met the interpreter */
    _Atomic uint64_t pthread, states[MOST_THREAD_STATES];

    uint64_t instance; /* the id of the one that these are for, or 0 */
    unsigned failures; /* samples in a row whose Python frames were not whole */
    uint64_t failed_ns;
};
