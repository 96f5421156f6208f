#include "diagnose/java/waits.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/java/machines.h"
#include "runtime/hotspot/classes.h"
#include "runtime/hotspot/monitors.h"
#include "runtime/hotspot/names.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/synchronizers.h"
#include "runtime/hotspot/threads.h"

#include <inttypes.h>

/* For each process. Most collections are over by then; a JVM that is stuck in one must not hold up the dump.
 */
#define COLLECTION_WAIT_NS (50 * NS_PER_MS)
#define COLLECTION_POLL_NS (NS_PER_MS / 4)

struct java_wait_reader {
    struct dump_context *context;
    const struct dump_thread *thread;
    const struct java_machine *machine;
    const struct hotspot_vm *vm;
    uint64_t java_thread;
    bool trusts_heap;
    struct wait wait;
};

static void set_holder(struct java_wait_reader *reader, uint64_t java_thread)
{
    pid_t tid = java_thread_id(reader->context, reader->machine, java_thread);
    if (!tid)
        return;
    reader->wait.holder = HOLDER_ALIVE;
    reader->wait.owner_pid = reader->thread->pid;
    reader->wait.owner_tid = tid;
}

/* "com.shop.Account", or NULL. */
static const char *name_class(const struct java_wait_reader *reader, uint64_t klass)
{
    SCOPED(free_memory) char *spelling = hotspot_class_name(reader->vm, klass);
    SCOPED(free_memory) char *name = spelling ? hotspot_shown_class_name(spelling) : NULL;
    return name ? context_format(reader->context, "%s", name) : NULL;
}

/* "com.shop.Account at 0x7f00", or for a static method's lock "class com.shop.Bank". NULL if unknown. */
static const char *name_locked_object(struct java_wait_reader *reader, uint64_t monitor)
{
    uint64_t object = reader->trusts_heap ? hotspot_monitor_object(reader->vm, monitor) : 0;
    const char *mirrored = name_class(reader, hotspot_mirrored_klass(reader->vm, object));
    reader->wait.object = mirrored ?: name_class(reader, hotspot_klass_of(reader->vm, object));
    if (!reader->wait.object)
        return NULL;
    return mirrored ? context_format(reader->context, "class %s", mirrored)
                    : context_format(reader->context, "%s at 0x%" PRIx64, reader->wait.object, object);
}

static void read_monitor(struct java_wait_reader *reader, uint64_t monitor)
{
    struct wait *wait = &reader->wait;
    const char *object = name_locked_object(reader, monitor);
    wait->kind = WAIT_MONITOR;
    wait->address = monitor;
    wait->lock = object ? context_format(reader->context, "the monitor of %s", object)
                        : context_format(reader->context, "a monitor at 0x%" PRIx64, monitor);
    /* One of its waiters wakes now and then to look, but none gives up. */
    wait->timed = false;
    uint64_t holder = hotspot_monitor_holder(reader->vm, &reader->machine->threads, monitor);
    if (holder != reader->java_thread)
        set_holder(reader, holder);
}

/* A thread that has been notified sleeps on, in the monitor's queue. Only its state tells. */
static void read_object_wait(struct java_wait_reader *reader, uint64_t monitor)
{
    const struct hotspot_vm *vm = reader->vm;
    struct wait *wait = &reader->wait;
    uint32_t status =
        reader->trusts_heap ? hotspot_thread_status(vm, hotspot_thread_object(vm, reader->java_thread)) : 0;
    if (status & JAVA_THREAD_BLOCKED)
        return read_monitor(reader, monitor);
    wait->address = monitor;
    wait->timed |= (status & JAVA_THREAD_HAS_TIMEOUT) != 0;
    if (reader->thread->class.kind == WAIT_JOIN) {
        set_holder(reader, status ? hotspot_java_thread(vm, hotspot_monitor_object(vm, monitor)) : 0);
        wait->lock = wait->owner_tid
                         ? context_format(reader->context, "the end of thread %d", wait->owner_tid)
                         : "the end of a thread";
        return;
    }
    wait->kind = WAIT_CONDITION;
    wait->lock = context_format(reader->context, "%s, in Object.wait",
                                name_locked_object(reader, monitor) ?: "an object");
}

static bool read_class_wait(struct java_wait_reader *reader)
{
    const struct dump_thread *thread = reader->thread;
    uint64_t klass = hotspot_awaited_class(reader->vm, reader->java_thread, thread->sampled->sp,
                                           thread->call.arguments[0]);
    const char *name = name_class(reader, klass);
    if (!name)
        return false;
    reader->wait.kind = WAIT_ONCE;
    reader->wait.address = klass;
    reader->wait.object = name;
    reader->wait.lock = context_format(reader->context, "the initialization of class %s", name);
    set_holder(reader, hotspot_get(reader->vm, klass, VM_KLASS_INITIALIZER));
    return true;
}

/* The JDK's locks and latches park on an inner class, of which their users have never heard. */
static const char *name_blocker(const struct java_wait_reader *reader, uint64_t blocker)
{
    const char *name = name_class(reader, hotspot_klass_of(reader->vm, blocker));
    if (!name || !text_starts_with(name, "java.util.concurrent."))
        return name;
    name = strrchr(name, '.') + 1;
    return text_ends_with(name, "$ConditionObject")
               ? "Condition"
               : context_format(reader->context, "%.*s", (int)strcspn(name, "$"), name);
}

/* A thread that a safepoint holds on its way into or out of a timed park is in a call without a timeout. */
static bool read_park(struct java_wait_reader *reader)
{
    const struct hotspot_vm *vm = reader->vm;
    struct wait *wait = &reader->wait;
    uint64_t self = reader->trusts_heap ? hotspot_thread_object(vm, reader->java_thread) : 0;
    uint32_t status = hotspot_thread_status(vm, self);
    uint64_t blocker = status & JAVA_THREAD_PARKED ? hotspot_park_blocker(vm, self) : 0;
    wait->object = name_blocker(reader, blocker);
    if (!wait->object)
        return false;
    wait->address = blocker;
    wait->timed = status & JAVA_THREAD_HAS_TIMEOUT;
    wait->lock = context_format(reader->context, "%s at 0x%" PRIx64, wait->object, blocker);
    uint64_t owner = hotspot_exclusive_owner(vm, blocker);
    /* A writer needs every reader to leave, so the one that is known is enough for a cycle. */
    if (!owner && reader->thread->class.java_wait == JAVA_PARKED)
        owner = hotspot_first_reader(vm, blocker);
    if (owner || wait->kind == WAIT_SAFEPOINT)
        wait->kind = owner ? WAIT_OTHER_LOCK : WAIT_CONDITION;
    set_holder(reader, hotspot_java_thread(vm, owner));
    if (hotspot_thread_status(vm, owner) == JAVA_THREAD_TERMINATED)
        wait->holder = HOLDER_EXITED;
    return true;
}

static bool read_wait(struct java_wait_reader *reader)
{
    enum java_wait seen = reader->thread->class.java_wait;
    if (seen == JAVA_PARKED || seen == JAVA_PARKED_SHARED)
        return read_park(reader);
    uint64_t pending = hotspot_get(reader->vm, reader->java_thread, VM_THREAD_PENDING_MONITOR);
    uint64_t waiting = hotspot_get(reader->vm, reader->java_thread, VM_THREAD_WAITING_MONITOR);
    if (pending)
        read_monitor(reader, pending);
    else if (waiting && seen == JAVA_OBJECT_WAIT)
        read_object_wait(reader, waiting);
    else
        return seen == JAVA_IN_VM && reader->wait.kind != WAIT_SLEEP && read_class_wait(reader);
    return true;
}

static bool may_wait_for_heap(struct dump_context *context, const struct hotspot_vm *vm, pid_t pid)
{
    struct cache_key key = {"collection", (uint64_t)pid, 0};
    const uint64_t *deadline_ns =
        cache_find(context, key)
            ?: cache_store(context, key, &(uint64_t){monotonic_ns() + COLLECTION_WAIT_NS}, sizeof(uint64_t));
    return !hotspot_heap_stays_stale(vm) && monotonic_ns() < *deadline_ns;
}

/* What a collection may have moved meanwhile is read again, and in the end left out. */
static bool read_stable_wait(struct java_wait_reader *reader)
{
    const struct hotspot_vm *vm = reader->vm;
    const struct wait outline = reader->wait;
    reader->trusts_heap = true;
    for (;; sleep_for(COLLECTION_POLL_NS)) {
        uint32_t collections = hotspot_collections(vm);
        bool can_read = !hotspot_is_collecting(vm) && !hotspot_heap_stays_stale(vm);
        bool is_found = can_read && read_wait(reader);
        hotspot_memory_refresh(vm->memory);
        if (can_read && !hotspot_is_collecting(vm) && hotspot_collections(vm) == collections)
            return is_found;
        reader->wait = outline;
        if (!may_wait_for_heap(reader->context, vm, reader->thread->pid))
            break;
    }
    reader->trusts_heap = false;
    return read_wait(reader);
}

static const char *describe_holder(struct dump_context *context, const struct wait *wait)
{
    if (wait->holder == HOLDER_EXITED)
        return ", held by a thread that has exited";
    if (wait->holder != HOLDER_ALIVE || wait->kind == WAIT_JOIN)
        return "";
    return context_format(context, wait->kind == WAIT_ONCE ? ", which %d has begun" : ", held by %d",
                          wait->owner_tid);
}

/* Where the VM's memory adds nothing to the frames. Their futex is the thread's own, and would mislead. */
static const char *name_by_frames(const struct dump_thread *thread)
{
    switch (thread->class.kind) {
    case WAIT_SAFEPOINT:
        return "the end of a safepoint";
    case WAIT_SLEEP:
        return "Thread.sleep";
    case WAIT_MONITOR:
        return "a monitor";
    case WAIT_OTHER_LOCK:
        return "a lock of java.util.concurrent";
    default:
        return thread->class.java_wait >= JAVA_PARKED ? "LockSupport.park" : NULL;
    }
}

bool examine_java_wait(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    const struct java_machine *machine = thread->class.java_wait ? java_machine_of(context, thread) : NULL;
    if (!machine)
        return false;
    struct java_wait_reader reader = {
        context, thread, machine, machine->vm, java_thread_of(context, machine, thread), .wait = *wait};
    reader.wait.timed = thread->call.arguments[3] != 0;
    if (!reader.java_thread || !read_stable_wait(&reader))
        reader.wait.lock = name_by_frames(thread);
    if (!reader.wait.lock)
        return false;
    *wait = reader.wait;
    wait->is_java = true;
    wait->text = context_format(context, "%s%s%s", wait->lock, describe_holder(context, wait),
                                wait->timed && wait->kind != WAIT_SLEEP ? ", with a timeout" : "");
    return true;
}
