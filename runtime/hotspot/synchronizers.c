#include "runtime/hotspot/synchronizers.h"

#include "runtime/hotspot/classes.h"
#include "runtime/hotspot/objects.h"

#define LOCKS "java/util/concurrent/locks/"

static const char thread_class[] = "java/lang/Thread";

static uint64_t follow(const struct hotspot_vm *vm, uint64_t object, const char *holder, const char *name)
{
    return hotspot_reference(vm, hotspot_field_address(vm, object, holder, name));
}

/* From JDK 19 on, an object of its own has the fields that virtual threads lack. */
uint32_t hotspot_thread_status(const struct hotspot_vm *vm, uint64_t thread_object)
{
    uint64_t address = hotspot_field_address(vm, thread_object, thread_class, "threadStatus")
                           ?: hotspot_field_address(vm, follow(vm, thread_object, thread_class, "holder"),
                                                    "java/lang/Thread$FieldHolder", "threadStatus");
    return (uint32_t)hotspot_number(vm->memory, address, sizeof(uint32_t));
}

uint64_t hotspot_park_blocker(const struct hotspot_vm *vm, uint64_t thread_object)
{
    return follow(vm, thread_object, thread_class, "parkBlocker");
}

uint64_t hotspot_mounted_thread(const struct hotspot_vm *vm, uint64_t java_thread)
{
    return hotspot_root(vm, java_thread, VM_THREAD_MOUNTED_OBJECT);
}

uint64_t hotspot_java_thread(const struct hotspot_vm *vm, uint64_t thread_object)
{
    uint64_t carrier = follow(vm, thread_object, "java/lang/VirtualThread", "carrierThread");
    return hotspot_word(vm->memory,
                        hotspot_field_address(vm, carrier ?: thread_object, thread_class, "eetop"));
}

bool hotspot_only_owner_releases(const struct hotspot_vm *vm, uint64_t blocker)
{
    uint64_t klass = hotspot_klass_of(vm, blocker);
    return hotspot_find_superclass(vm, klass, LOCKS "ReentrantLock$Sync") ||
           hotspot_find_superclass(vm, klass, LOCKS "ReentrantReadWriteLock$Sync");
}

uint64_t hotspot_exclusive_owner(const struct hotspot_vm *vm, uint64_t blocker)
{
    return follow(vm, blocker, LOCKS "AbstractOwnableSynchronizer", "exclusiveOwnerThread");
}

uint64_t hotspot_first_reader(const struct hotspot_vm *vm, uint64_t blocker)
{
    return follow(vm, blocker, LOCKS "ReentrantReadWriteLock$Sync", "firstReader");
}
