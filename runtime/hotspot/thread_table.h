/* What it takes to tell which JavaThread holds a monitor. */
#pragma once

#include "runtime/hotspot/vm.h"

enum { LOCK_STACK_CAPACITY = 8 };

struct hotspot_thread_entry {
    uint64_t thread;
    pid_t tid; /* in the process's own PID namespace */
    uint64_t stack_bottom, stack_top;
    uint64_t owner_id;                    /* from JDK 24 on */
    uint64_t locked[LOCK_STACK_CAPACITY]; /* objects that it has locked without a monitor; then zeros */
};

struct hotspot_thread_table {
    struct hotspot_thread_entry *entries; /* in order of `tid`. The caller frees them */
    size_t count;
};

struct hotspot_thread_table hotspot_thread_table_read(const struct hotspot_vm *vm);
/* The JavaThread with this id, or 0. */
uint64_t hotspot_thread_table_find(const struct hotspot_thread_table *table, pid_t tid);
