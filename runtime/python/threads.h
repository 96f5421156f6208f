/* The interpreters of a process, and their thread states. A thread has one in each interpreter that it uses.
 */
#pragma once

#include "runtime/python/reader.h"

struct python_thread {
    uint64_t address, next, interpreter;
    uint64_t pthread; /* as threading.get_ident() gives it */
    uint64_t frame;   /* the innermost; in 3.11 and 3.12, the _PyCFrame that has it */
    pid_t inner_tid;  /* in the process's own PID namespace; 0 unless from python_threads_list() */
    bool claims_gil;  /* its own record of holding it, from 3.12 on */
};

bool python_thread_read(const struct python_reader *reader, uint64_t address, struct python_thread *thread);

/* As the C library has it for that thread, or 0. */
pid_t python_inner_tid(const struct python_reader *reader, uint64_t pthread);

/* Interpreters come newest first, so the main one is last. Each gives 0 at the end. */
uint64_t python_first_interpreter(const struct python_reader *reader);
uint64_t python_next_interpreter(const struct python_reader *reader, uint64_t interpreter);

/* Up to `most` of each interpreter's thread states, the newest first; without `inner_tid`. The caller frees
 * them.
 */
struct python_thread *python_threads_newest(const struct python_reader *reader, size_t most_interpreters,
                                            size_t most, size_t *count);
/* All of them, with `inner_tid` where the C library tells it. */
struct python_thread *python_threads_list(const struct python_reader *reader, size_t *count);
/* Whether the C library has marked that thread as ended. False also where that cannot be read. */
bool python_thread_has_ended(const struct python_reader *reader, uint64_t pthread);

/* The module of that name in the interpreter's sys.modules, or 0. Reads the name of each module before it. */
uint64_t python_module(const struct python_reader *reader, uint64_t interpreter, const char *name);
/* threading._active of the main interpreter, a dict from `pthread` to Thread; or 0. */
uint64_t python_thread_registry(const struct python_reader *reader);
/* The name that the threading module has for a thread that it has started, or for the main one; or NULL. The
 * caller frees it. */
char *python_thread_name(const struct python_reader *reader, uint64_t registry, uint64_t pthread);
