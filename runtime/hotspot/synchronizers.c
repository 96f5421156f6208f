#include "runtime/hotspot/synchronizers.h"

#include "runtime/hotspot/objects.h"

static const char thread_class[] = "java/lang/Thread";
static const char ownable_class[] = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
static const char owner_field[] = "exclusiveOwnerThread";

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

uint64_t hotspot_java_thread(const struct hotspot_vm *vm, uint64_t thread_object)
{
    return hotspot_word(vm->memory, hotspot_field_address(vm, thread_object, thread_class, "eetop"));
}

bool hotspot_is_ownable(const struct hotspot_vm *vm, uint64_t blocker)
{
    return hotspot_field_address(vm, blocker, ownable_class, owner_field);
}

uint64_t hotspot_exclusive_owner(const struct hotspot_vm *vm, uint64_t blocker)
{
    return follow(vm, blocker, ownable_class, owner_field);
}

uint64_t hotspot_first_reader(const struct hotspot_vm *vm, uint64_t blocker)
{
    return follow(vm, blocker, "java/util/concurrent/locks/ReentrantReadWriteLock$Sync", "firstReader");
}
