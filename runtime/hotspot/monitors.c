#include "runtime/hotspot/monitors.h"

#include "base/memory.h"
#include "runtime/hotspot/objects.h"

/* An owner that stands for whichever thread locked the object before it got a monitor. */
enum { ANONYMOUS_OWNER = 1 };

uint64_t hotspot_monitor_object(const struct hotspot_vm *vm, uint64_t monitor)
{
    return hotspot_root(vm, monitor, VM_MONITOR_OBJECT);
}

static bool has_locked(const struct hotspot_vm *vm, const struct hotspot_thread_entry *entry, uint64_t object)
{
    for (size_t i = 0; i < LOCK_STACK_CAPACITY && entry->locked[i]; i++)
        if (hotspot_same_object(vm, entry->locked[i], object))
            return true;
    return false;
}

/* The owner is a JavaThread, an address in its stack, or from JDK 24 on its id. */
uint64_t hotspot_monitor_holder(const struct hotspot_vm *vm, const struct hotspot_thread_table *threads,
                                uint64_t monitor)
{
    uint64_t owner = hotspot_get(vm, monitor, VM_MONITOR_OWNER), holder = 0;
    bool has_ids = vm->has[VM_THREAD_OWNER_ID], is_anonymous = owner == ANONYMOUS_OWNER;
    uint64_t in_stack = is_anonymous ? hotspot_get(vm, monitor, VM_MONITOR_STACK_LOCKER)
                        : has_ids    ? 0
                                     : owner;
    uint64_t object =
        is_anonymous && !in_stack && !hotspot_is_collecting(vm) ? hotspot_monitor_object(vm, monitor) : 0;
    size_t count = 0;
    for (size_t i = 0; owner && i < threads->count; i++) {
        const struct hotspot_thread_entry *entry = &threads->entries[i];
        if ((!is_anonymous && owner == (has_ids ? entry->owner_id : entry->thread)) ||
            (in_stack > entry->stack_bottom && in_stack < entry->stack_top) ||
            (object && has_locked(vm, entry, object))) {
            holder = entry->thread;
            count++;
        }
    }
    return count == 1 ? holder : 0;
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
    enum { MOST_LOCK_BYTES = 128 };
    for (size_t offset = 0; offset < MIN(vm->facts[VM_KLASS_BYTES], 4096); offset += sizeof(uint64_t))
        if (futex - hotspot_word(vm->memory, klass + offset) < MOST_LOCK_BYTES)
            return true;
    return false;
}

/* The VM does not publish where it notes that class. But the function that waits has it in a register, which
 * its callees have saved. So each word of their frames is a candidate, and the lock decides. */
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
            (monitor ? mirror_refers_to(vm, klass, object) : klass_points_near(vm, klass, futex)))
            return klass;
    }
    return 0;
}
