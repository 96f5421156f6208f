/* From the futex that a thread waits on to the object that it belongs to. `frame` is the thread's innermost.
 */
#pragma once

#include "runtime/python/frames.h"

struct python_lock {
    uint64_t object;
    bool is_recursive; /* an RLock */
    uint64_t owner;    /* the pthread_t of an RLock's holder; or 0 */
};

/* False unless it is a Lock or an RLock. */
bool python_lock_find(const struct python_reader *reader, const struct python_frame *frame, uint64_t futex,
                      struct python_lock *lock);
/* The name of a global variable that has it, or NULL. The caller frees it. */
char *python_lock_global_name(const struct python_reader *reader, const struct python_frame *frame,
                              uint64_t lock);
/* The same for an attribute of a local variable, by its class, as in "Account.lock"; or else for the
 * variable. */
char *python_lock_local_name(const struct python_reader *reader, const struct python_frame *frame,
                             uint64_t lock);

/* For a frame of importlib that waits for a module's lock: the pthread_t of the thread that imports the
 * module, or 0. The caller frees its name. */
uint64_t python_module_lock_owner(const struct python_reader *reader, const struct python_frame *frame,
                                  uint64_t lock, char **module);
/* For a frame of threading that waits for a thread's end: the pthread_t of that thread, or 0. */
uint64_t python_joined_thread(const struct python_reader *reader, const struct python_frame *frame,
                              uint64_t futex);
