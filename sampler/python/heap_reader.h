/* Reads an interpreter's memory from a timed task, or from a core. */
#pragma once

#include "sampler/python/state.h"

/* The part of a timed task's data that says whom to read. */
struct python_target {
    pid_t pid, tid;
    uint64_t instance; /* its id; 0 where there is nothing to read */
    struct python_runtime runtime;
    struct target *core; /* or NULL */
};

/* Runs a task of the main loop's, as timed_task_run() does. A core is waited for, however slow its disk is.
 */
bool python_task_run(const struct python_target *target, void (*run)(void *data), void (*discard)(void *data),
                     void *data, size_t size);

/* For a running task. `snapshot`, or NULL, answers for the memory that it has. Keeps both. A task has one
 * reader at a time, and that may give again what it has read before. */
struct heap_reader {
    struct python_reader reader;
    const struct python_target *target;
    const struct snapshot *snapshot;
    struct heap_cache *cache;
    uint64_t now_ns;
    bool has_reopened;
};

struct heap_reader heap_reader_for(const struct python_target *target, const struct snapshot *snapshot);

struct python_capture {
    struct python_target target;
    struct python_stack_request request;
};

/* For a thread that has `snapshot`'s registers. Waits for no lock. */
struct python_capture python_capture_prepare(pid_t pid, pid_t tid, const struct python_process *process,
                                             const struct python_hints *hints,
                                             const struct snapshot *snapshot);
/* For a running task. NULL if there is nothing to read. */
struct python_stack *python_capture_run(const struct python_capture *capture,
                                        const struct snapshot *snapshot);
