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
#define COLLECTION_WAIT_NS (200 * NS_PER_MS)
#define COLLECTION_POLL_NS (NS_PER_MS / 4)

struct java_wait_reader {
    struct dump_context *context;
    const struct dump_thread *thread;
    struct java_machine *machine;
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

/* Many a main thread joins itself, to wait for ever. */
static void read_join(struct java_wait_reader *reader, uint64_t joined)
{
    struct wait *wait = &reader->wait;
    if (joined != reader->java_thread)
        set_holder(reader, joined);
    wait->lock = wait->owner_tid ? context_format(reader->context, "the end of thread %d", wait->owner_tid)
                 : joined == reader->java_thread ? "its own end"
                                                 : "the end of a thread";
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
    if (reader->thread->class.kind == WAIT_JOIN)
        return read_join(reader, status ? hotspot_java_thread(vm, hotspot_monitor_object(vm, monitor)) : 0);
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
    if (!(status & JAVA_THREAD_PARKED))
        return false;
    uint64_t blocker = hotspot_park_blocker(vm, hotspot_mounted_thread(vm, reader->java_thread) ?: self);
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
    wait->open_ended = owner && !hotspot_only_owner_releases(vm, blocker);
    set_holder(reader, hotspot_java_thread(vm, owner));
    if (hotspot_thread_status(vm, owner) == JAVA_THREAD_TERMINATED)
        wait->holder = HOLDER_EXITED;
    return true;
}

static bool is_parked(const struct dump_thread *thread)
{
    return thread->class.java_wait == JAVA_PARKED || thread->class.java_wait == JAVA_PARKED_SHARED;
}

static bool read_wait(struct java_wait_reader *reader)
{
    enum java_wait seen = reader->thread->class.java_wait;
    if (is_parked(reader->thread))
        return read_park(reader);
    uint64_t pending = hotspot_get(reader->vm, reader->java_thread, VM_THREAD_PENDING_MONITOR);
    uint64_t waiting = hotspot_get(reader->vm, reader->java_thread, VM_THREAD_WAITING_MONITOR);
    if (pending)
        read_monitor(reader, pending);
    else if (waiting && seen == JAVA_OBJECT_WAIT)
        read_object_wait(reader, waiting);
    else
        return seen == JAVA_IN_VM && read_class_wait(reader);
    return true;
}

static bool may_wait_for_heap(struct dump_context *context, const struct dump_thread *thread)
{
    struct cache_key key = {"collection", (uint64_t)thread->pid, 0};
    const uint64_t *deadline_ns =
        cache_find(context, key)
            ?: cache_store(context, key, &(uint64_t){monotonic_ns() + COLLECTION_WAIT_NS}, sizeof(uint64_t));
    return thread->activity != ACTIVITY_STOPPED && monotonic_ns() < *deadline_ns;
}

/* What a collection may have moved meanwhile is read again, and in the end left out. */
static bool read_stable_wait(struct java_wait_reader *reader)
{
    struct java_machine *machine = reader->machine;
    const struct wait outline = reader->wait;
    reader->trusts_heap = true;
    /* The first attempt may fail only because the cached pages are from before a collection. */
    for (bool is_first = true; !hotspot_heap_stays_stale(reader->vm); is_first = false) {
        bool is_found = !machine->heap.is_collecting && read_wait(reader);
        if (java_machine_heap_is_unmoved(machine))
            return is_found;
        reader->wait = outline;
        if (!is_first && !may_wait_for_heap(reader->context, reader->thread))
            break;
        sleep_for(is_first ? 0 : COLLECTION_POLL_NS);
        java_machine_refresh(machine);
    }
    reader->trusts_heap = false;
    reader->wait.heap_is_unread = true;
    return read_wait(reader);
}

/* Zeros if the kernel keeps none. */
static struct sched_times read_times(struct target *target, const struct dump_thread *thread)
{
    struct sched_times times;
    return target->thread_times(target, thread->pid, thread->tid, &times) ? times : (struct sched_times){0};
}

/* One waiter of each monitor wakes now and then, only to look. */
static bool is_where_it_was_sampled(struct target *target, const struct dump_thread *thread)
{
    struct blocked_at now;
    enum call_answer answer = target->thread_call(target, thread->pid, thread->tid, &now);
    if (answer != CALL_BLOCKED)
        return answer == CALL_HIDDEN || thread->class.kind == WAIT_MONITOR;
    return now.sp == thread->sampled->sp && now.call.arguments[0] == thread->call.arguments[0];
}

/* The VM tells what the thread waits for now, which must not be shown with the stack of an earlier wait. */
static bool read_sampled_wait(struct java_wait_reader *reader)
{
    const struct dump_thread *thread = reader->thread;
    struct target *target = reader->context->target;
    const struct wait outline = reader->wait;
    struct sched_times before = read_times(target, thread);
    if (before.timeslices == 0 || !sched_times_equal(&before, &thread->times)) {
        if (!is_where_it_was_sampled(target, thread))
            return false;
        /* It may wait for an object that is newer than the cached pages. */
        java_machine_refresh(reader->machine);
    }
    bool is_found = read_stable_wait(reader);
    struct sched_times after = read_times(target, thread);
    if (sched_times_equal(&after, &before) ||
        (thread->class.kind == WAIT_MONITOR && is_where_it_was_sampled(target, thread)))
        return is_found;
    reader->wait = outline;
    return false;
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
        return is_parked(thread) ? "LockSupport.park" : NULL;
    }
}

bool examine_java_wait(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    struct java_machine *machine = thread->class.java_wait ? java_machine_of(context, thread) : NULL;
    if (!machine)
        return false;
    struct java_wait_reader reader = {
        context, thread, machine, machine->vm, java_thread_of(context, machine, thread), .wait = *wait};
    reader.wait.timed = thread->call.arguments[3] != 0;
    if (!reader.java_thread || wait->kind == WAIT_SLEEP || !read_sampled_wait(&reader))
        reader.wait.lock = name_by_frames(thread);
    if (!reader.wait.lock)
        return false;
    *wait = reader.wait;
    wait->is_java = true;
    wait->text = context_format(context, "%s%s%s", wait->lock, describe_holder(context, wait),
                                wait->timed && wait->kind != WAIT_SLEEP ? ", with a timeout" : "");
    return true;
}
