/* The parts of examine_futex() that need no target. The caller frees each text. */
#pragma once

#include "diagnose/waits/libc_lock_layouts.h"

/* A mutex or an rwlock, as the class says. False where the memory does not look like one. */
bool read_held_lock(const struct wait_class *class, const struct futex_memory *memory,
                    struct lock_facts *lock);
/* "accounts_lock", "savings+0x8"; or NULL, as it is without a `load`. */
char *name_lock_variable(const struct session *session, const struct module_load *load, enum wait_kind kind,
                         uint64_t address);
/* "mutex accounts_lock"; or without a variable, "mutex at 0x7f00". */
char *name_lock_of_kind(enum wait_kind kind, const char *variable, uint64_t address);
/* The module at that address, or NULL. */
const struct module_load *session_load_at(const struct session_process *process, uint64_t address);
