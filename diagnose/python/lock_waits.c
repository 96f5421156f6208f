/* Waits on Python's locks, which its conditions, queues and joins are made of too. */
#include "diagnose/python/waits.h"

#include "base/cpu_pin.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/library_waits.h"
#include "diagnose/python/processes.h"
#include "diagnose/waits/forks.h"
#include "runtime/python/locks.h"
#include "runtime/python/python.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <sys/syscall.h>

enum { NAMING_DEPTH = 3, IMPORT_DEPTH = 4096 };

struct lock_wait {
    struct dump_context *context;
    const struct dump_thread *thread;
    struct python_reader reader;
    struct python_frames frames;
    struct wait *wait;
};

/* A thread cannot wait for itself here: it has got the lock since it was seen. */
static void set_live_holder(const struct lock_wait *on, pid_t tid)
{
    if (!tid || tid == on->thread->tid)
        return;
    on->wait->holder = HOLDER_ALIVE;
    on->wait->owner_pid = on->thread->pid;
    on->wait->owner_tid = tid;
}

/* As it is now. */
static uint64_t reread_owner(const struct lock_wait *on)
{
    struct python_reader reader =
        python_reader_for(on->context->target, on->reader.pid, on->reader.tid, on->reader.runtime);
    struct python_lock lock;
    if (!python_lock_find(&reader, on->frames.items, on->thread->call.arguments[0], &lock))
        return 0;
    SCOPED(free_memory) char *module = NULL;
    return lock.owner ?: python_module_lock_owner(&reader, on->frames.items, lock.object, &module);
}

/* A holder that has gone may have released the lock first, after we read it. */
static void set_holder(const struct lock_wait *on, uint64_t pthread)
{
    struct wait *wait = on->wait;
    pid_t tid = pthread ? python_thread_id(on->context, &on->reader, pthread) : 0;
    set_live_holder(on, tid);
    if (pthread && !tid && python_thread_is_gone(on->context, &on->reader, pthread) &&
        reread_owner(on) == pthread)
        wait->holder = is_forked(on->context, on->thread->pid) ? HOLDER_BEFORE_FORK : HOLDER_EXITED;
}

static const char *name_lock(const struct lock_wait *on, const struct python_lock *lock)
{
    const char *type = lock->is_recursive ? "RLock" : "Lock";
    size_t depth = MIN(on->frames.count, NAMING_DEPTH);
    for (size_t i = 0; i < depth; i++) {
        SCOPED(free_memory)
        char *name = python_lock_global_name(&on->reader, &on->frames.items[i], lock->object);
        if (name) {
            on->wait->object = context_format(on->context, "%s", name);
            return context_format(on->context, "%s %s", type, name);
        }
    }
    /* Such a name stands for many locks. */
    for (size_t i = 0; i < depth; i++) {
        SCOPED(free_memory)
        char *name = python_lock_local_name(&on->reader, &on->frames.items[i], lock->object);
        if (name) {
            on->wait->object = context_format(on->context, "%s", name);
            return context_format(on->context, "%s %s at 0x%" PRIx64, type, name, lock->object);
        }
    }
    return context_format(on->context, "%s at 0x%" PRIx64, type, lock->object);
}

static bool examine_module_lock(const struct lock_wait *on, const struct python_lock *lock)
{
    struct python_code_names names = python_names_of(on->context, &on->reader, on->frames.items->code);
    if (!is_import_function(names.file, names.function, "acquire"))
        return false;
    SCOPED(free_memory) char *module = NULL;
    uint64_t owner = python_module_lock_owner(&on->reader, on->frames.items, lock->object, &module);
    if (!module)
        return false;
    on->wait->object = context_format(on->context, "%s", module);
    on->wait->lock = context_format(on->context, "the import lock of module %s", module);
    set_holder(on, owner);
    return true;
}

/* importlib holds the lock for all modules while it asks a finder. */
static bool asks_finder(const struct lock_wait *on, pid_t tid)
{
    struct python_frames frames = python_frames_of(on->context, &on->reader, tid, IMPORT_DEPTH);
    SCOPED(free_memory) struct python_frame *items = frames.items;
    for (size_t i = 1; i < frames.count; i++) {
        struct python_code_names caller = python_names_of(on->context, &on->reader, items[i].code);
        if (is_import_function(caller.file, caller.function, "_find_spec") &&
            python_function_is(python_names_of(on->context, &on->reader, items[i - 1].code).function,
                               "find_spec"))
            return true;
    }
    return false;
}

/* Before 3.12, only a symbol leads to its owner. From then on each interpreter has such a lock. */
static void examine_import_lock(const struct lock_wait *on)
{
    on->wait->lock = "the import lock";
    if (python_next_interpreter(&on->reader, python_first_interpreter(&on->reader)))
        return;
    struct cache_key key = {"import lock", (uint64_t)on->thread->pid, 0};
    const pid_t *holder = cache_find(on->context, key);
    if (!holder) {
        struct python_states states = python_states_of(on->context, &on->reader);
        pid_t found = 0;
        for (size_t i = 0; i < states.count && !found; i++) {
            pid_t tid = python_thread_id(on->context, &on->reader, states.items[i].pthread);
            found = tid && asks_finder(on, tid) ? tid : 0;
        }
        holder = cache_store(on->context, key, &found, sizeof found);
    }
    set_live_holder(on, *holder);
}

static void examine_lock(const struct lock_wait *on)
{
    struct wait *wait = on->wait;
    struct python_lock lock;
    if (on->frames.count == 0 || !python_lock_find(&on->reader, on->frames.items, wait->address, &lock)) {
        wait->lock = "a Python lock";
        return;
    }
    wait->kind = WAIT_OTHER_LOCK;
    wait->address = lock.object;
    if (examine_module_lock(on, &lock))
        return;
    wait->lock = name_lock(on, &lock);
    set_holder(on, lock.owner);
}

static void examine_join(const struct lock_wait *on)
{
    struct wait *wait = on->wait;
    uint64_t pthread =
        on->frames.count ? python_joined_thread(&on->reader, on->frames.items, wait->address) : 0;
    set_live_holder(on, pthread ? python_thread_id(on->context, &on->reader, pthread) : 0);
    wait->lock = wait->owner_tid ? context_format(on->context, "the end of thread %d", wait->owner_tid)
                                 : "the end of a thread";
}

/* The innermost line of the user's own, or NULL. */
static const char *find_place(const struct lock_wait *on)
{
    for (const struct python_frame *frame = on->frames.items; frame < on->frames.items + on->frames.count;
         frame++) {
        struct python_code_names names = python_names_of(on->context, &on->reader, frame->code);
        if (python_is_library_path(names.file))
            continue;
        SCOPED(unref_python_code) struct python_code *code = python_code_read(&on->reader, frame->code);
        uint64_t offset;
        if (code && python_frame_offset(&on->reader, frame, code, 0, &offset) == FRAME_RUNS)
            return context_format(on->context, "in %s at %s:%u, ", names.function, path_base_name(names.file),
                                  python_code_line(code, offset));
    }
    return NULL;
}

/* A thread outside the session has no stack, but its Python frames can be read. */
static bool classify_by_memory(const struct lock_wait *on)
{
    struct library_wait library = {0};
    for (size_t i = 0; i < on->frames.count; i++) {
        struct python_code_names names = python_names_of(on->context, &on->reader, on->frames.items[i].code);
        if (!library_wait_add(&library, names.file, names.function))
            break;
    }
    struct python_lock lock = {0};
    const struct python_frame *frame = on->frames.items;
    if (on->frames.count == 0 ||
        !(library.lock_purpose == WAIT_JOIN ? python_joined_thread(&on->reader, frame, on->wait->address) != 0
                                            : python_lock_find(&on->reader, frame, on->wait->address, &lock)))
        return false;
    on->wait->kind = library.lock_purpose && !lock.is_recursive ? library.lock_purpose : WAIT_OTHER_LOCK;
    on->wait->python_call = library.call;
    on->wait->python_place = find_place(on);
    return true;
}

static const char *describe_holder(struct dump_context *context, const struct wait *wait)
{
    if (wait->holder == HOLDER_EXITED)
        return ", held by a thread that has exited";
    if (wait->holder == HOLDER_BEFORE_FORK)
        return ", held by a thread that this forked process does not have";
    return wait->holder == HOLDER_ALIVE && wait->kind != WAIT_JOIN
               ? context_format(context, ", held by %d", wait->owner_tid)
               : "";
}

static bool examine_by_use(struct lock_wait *on)
{
    const struct dump_thread *thread = on->thread;
    struct wait *wait = on->wait;
    enum python_lock_use use = thread->class.python_lock;
    wait->address = thread->call.arguments[0];
    if (use == PYTHON_NO_LOCK || (use == PYTHON_OWN_LOCK && wait->kind != WAIT_CONDITION))
        on->frames = python_frames_of(on->context, &on->reader, thread->tid, 2 * (size_t)LIBRARY_DEPTH);
    SCOPED(free_memory) struct python_frame *frames = on->frames.items;
    if (use == PYTHON_NO_LOCK && !classify_by_memory(on))
        return false;
    if (wait->kind == WAIT_CONDITION)
        wait->lock = wait->python_call;
    else if (use == PYTHON_SHARED_LOCK)
        wait->lock = context_format(on->context, "a Lock or Semaphore of multiprocessing at 0x%" PRIx64,
                                    wait->address);
    else if (use == PYTHON_IMPORT_LOCK)
        examine_import_lock(on);
    else if (wait->kind == WAIT_JOIN)
        examine_join(on);
    else
        examine_lock(on);
    wait->text = context_format(on->context, "%s%s", wait->lock, describe_holder(on->context, wait));
    wait->is_python_lock = true;
    return true;
}

bool examine_python_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    /* This takes dozens of reads, each of which would pin us anew. */
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    struct wait found = *wait;
    struct lock_wait on = {.context = context, .thread = thread, .wait = &found};
    bool may_be_one = thread->class.python_lock || (!thread->sampled && wait->kind == WAIT_FUTEX &&
                                                    thread->call.arguments[1] & FUTEX_PRIVATE_FLAG);
    if (!may_be_one || !python_reader_of(context, thread, &on.reader) || !examine_by_use(&on))
        return false;
    *wait = found;
    wait->timed = thread->call.arguments[3] != 0;
    if (wait->timed)
        wait->text = context_format(context, "%s, with a timeout", wait->text);
    return true;
}
