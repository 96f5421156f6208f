#include "runtime/hotspot/monitors.h"

#include "base/memory.h"
#include "runtime/hotspot/objects.h"

/* An owner that stands for whichever thread locked the object before it got a monitor. */
enum { ANONYMOUS_OWNER = 1 };

uint64_t hotspot_monitor_object(const struct hotspot_vm *vm, uint64_t monitor)
{
    return hotspot_root(vm, monitor, VM_MONITOR_OBJECT);
}

/* The owner is a JavaThread, an address in its stack, or from JDK 24 on its id. */
uint64_t hotspot_monitor_holder(const struct hotspot_vm *vm, struct hotspot_thread_table *threads,
                                uint64_t monitor)
{
    uint64_t owner = hotspot_get(vm, monitor, VM_MONITOR_OWNER);
    if (owner == ANONYMOUS_OWNER)
        owner = hotspot_get(vm, monitor, VM_MONITOR_STACK_LOCKER) ?: owner;
    if (owner != ANONYMOUS_OWNER)
        return hotspot_thread_map_find(&threads->owners, owner);
    uint64_t object = hotspot_heap_stays_stale(vm) ? 0 : hotspot_monitor_object(vm, monitor);
    return hotspot_thread_table_find_locker(threads, vm, monitor, object);
}

/* In most versions, the lock is an array to which a hidden field of the Class object refers. */
static bool mirror_refers_to(const struct hotspot_vm *vm, uint64_t klass, uint64_t object)
{
    enum { MOST_MIRROR_BYTES = 256 };
    uint64_t mirror = hotspot_root(vm, klass, VM_KLASS_MIRROR);
    size_t size = MIN(hotspot_get(vm, hotspot_klass_of(vm, mirror), VM_KLASS_LAYOUT), MOST_MIRROR_BYTES);
    size_t step = vm->flags.compressed_oops ? sizeof(uint32_t) : sizeof(uint64_t);
    for (size_t offset = sizeof(uint64_t); object && offset + step <= size; offset += step)
        if (hotspot_same_object(vm, hotspot_reference(vm, mirror + offset), object))
            return true;
    return false;
}

/* In JDK 20 to 22, the klass points to a mutex and condition variable of its own. */
static bool klass_points_near(const struct hotspot_vm *vm, uint64_t klass, uint64_t futex)
{
    enum { MOST_LOCK_BYTES = 128, MOST_KLASS_BYTES = 4096 };
    if (vm->version < 20 || vm->version > 22)
        return false;
    for (size_t offset = 0; offset < MIN(vm->facts[VM_KLASS_BYTES], MOST_KLASS_BYTES);
         offset += sizeof(uint64_t))
        if (futex - hotspot_word(vm->memory, klass + offset) < MOST_LOCK_BYTES)
            return true;
    return false;
}

/* The VM does not publish where it notes that class. But the function that waits has it in a register, which
 * its callees have saved. So each word of their frames is a candidate, and the lock decides. No thread
 * waits for a class that it is initializing itself. */
uint64_t hotspot_awaited_class(const struct hotspot_vm *vm, uint64_t thread, uint64_t sp, uint64_t futex)
{
    enum { SEARCHED_BYTES = 2048 };
    uint64_t monitor = hotspot_get(vm, thread, VM_THREAD_WAITING_MONITOR);
    uint64_t object = monitor ? hotspot_monitor_object(vm, monitor) : 0;
    for (uint64_t slot = roundup(sp, sizeof sp); slot - sp < SEARCHED_BYTES; slot += sizeof sp) {
        uint64_t klass = hotspot_word(vm->memory, slot);
        if (klass % sizeof klass == 0 && vm->has[VM_BEING_INITIALIZED] &&
            hotspot_get(vm, klass, VM_KLASS_STATE) == vm->facts[VM_BEING_INITIALIZED] &&
            hotspot_get(vm, hotspot_get(vm, klass, VM_KLASS_POOL), VM_POOL_HOLDER) == klass &&
            hotspot_get(vm, klass, VM_KLASS_INITIALIZER) != thread &&
            (monitor ? mirror_refers_to(vm, klass, object) : klass_points_near(vm, klass, futex)))
            return klass;
    }
    return 0;
}
