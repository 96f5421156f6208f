/* What the heap tells of a thread's wait: its state, and the locks of java.util.concurrent. None of it is to
 * be trusted if a collection has moved objects meanwhile. */
#pragma once

#include "runtime/hotspot/vm.h"

/* The bits of JVMTI's thread state. */
enum {
    JAVA_THREAD_TERMINATED = 0x2,
    JAVA_THREAD_HAS_TIMEOUT = 0x20,
    JAVA_THREAD_PARKED = 0x200,
    JAVA_THREAD_BLOCKED = 0x400, /* on a monitor */
};

/* Each of these takes a java.lang.Thread, and gives 0 where it has none. */
uint32_t hotspot_thread_status(const struct hotspot_vm *vm, uint64_t thread_object);
uint64_t hotspot_park_blocker(const struct hotspot_vm *vm, uint64_t thread_object);
/* For a virtual thread, its carrier's. */
uint64_t hotspot_java_thread(const struct hotspot_vm *vm, uint64_t thread_object);

/* The virtual thread that a JavaThread carries, or else its own java.lang.Thread. 0 before JDK 19. */
uint64_t hotspot_mounted_thread(const struct hotspot_vm *vm, uint64_t java_thread);

/* True of the JDK's own locks. Another synchronizer may record an owner, and yet let any thread release it.
 */
bool hotspot_only_owner_releases(const struct hotspot_vm *vm, uint64_t blocker);
/* The java.lang.Thread that holds it alone; or 0. */
uint64_t hotspot_exclusive_owner(const struct hotspot_vm *vm, uint64_t blocker);
/* The one reader that a ReentrantReadWriteLock records, while it holds the lock; or 0. */
uint64_t hotspot_first_reader(const struct hotspot_vm *vm, uint64_t blocker);
