/* The locks behind `synchronized`, and behind the initialization of a class. They lie outside the heap, so
 * most holders are known during a collection too. */
#pragma once

#include "runtime/hotspot/thread_table.h"

/* The object that a monitor locks. The reference may be stale. */
uint64_t hotspot_monitor_object(const struct hotspot_vm *vm, uint64_t monitor);
/* The JavaThread that holds it; or 0. */
uint64_t hotspot_monitor_holder(const struct hotspot_vm *vm, struct hotspot_thread_table *threads,
                                uint64_t monitor);

/* The klass whose initialization a thread waits for; or 0. The thread is blocked on `futex`, and `sp` is its
 * stack pointer. */
uint64_t hotspot_awaited_class(const struct hotspot_vm *vm, uint64_t thread, uint64_t sp, uint64_t futex);
