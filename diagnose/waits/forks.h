/* What a process has from fork(): locks that were held at that moment, and its parent's modules. */
#pragma once

#include "diagnose/context.h"

/* Whether it has not called exec since. */
bool is_forked(struct dump_context *context, pid_t pid);
/* Adds the threads of the process's forked children. */
void add_forked_children(struct dump_context *context, pid_t pid);
/* Likewise, of those whose main thread waits on a private futex. */
void add_children_in_futex(struct dump_context *context, pid_t pid);
/* The module at an address of the thread's process, or NULL. Of a process outside the session, only the C
 * and C++ libraries are known, and only if a process of the session has forked it. */
const struct module_load *find_loaded_module(struct dump_context *context, const struct dump_thread *thread,
                                             uint64_t address);
/* Whether the parent or a child has the waiting thread's address space, as after vfork(). Such a process can
 * wake a private futex too. */
bool shares_address_space(struct dump_context *context, const struct dump_thread *thread);
