#include "diagnose/java/classify.h"

#include "base/text.h"
#include "runtime/hotspot/hotspot.h"

#include <string.h>
#include <sys/syscall.h>

#define LOCKS "java.util.concurrent.locks."

/* The frames of a thread that are still to be looked at. */
struct frame_cursor {
    const struct session *session;
    const struct frame *at, *end;
};

static const struct session_module *module_at(const struct frame_cursor *cursor)
{
    return &cursor->session->modules[cursor->at->module];
}

static const char *name_at(const struct frame_cursor *cursor)
{
    return cursor->at < cursor->end
               ? symbols_function_name(module_at(cursor)->symbols, cursor->at->address) ?: ""
               : "";
}

static void skip_names(struct frame_cursor *cursor, const char *const *starts)
{
    while (text_starts_with_any(name_at(cursor), starts))
        cursor->at++;
}

/* Semaphores and latches acquire in shared mode. So does the read side of a lock, but that names itself. */
static void classify_park(struct frame_cursor *cursor, struct wait_class *class)
{
    static const char *const parks[] = {"java.util.concurrent.locks.LockSupport.",
                                        "java.lang.VirtualThread.park", "java.lang.System$",
                                        "jdk.internal.misc.VirtualThreads.park", NULL};
    static const char *const queues[] = {LOCKS "AbstractQueuedSynchronizer.",
                                         LOCKS "AbstractQueuedLongSynchronizer.", NULL};
    static const char *const locks[] = {LOCKS "ReentrantReadWriteLock", LOCKS "StampedLock", NULL};
    bool is_queued = false, is_shared = false;
    cursor->at++;
    for (skip_names(cursor, parks); text_starts_with_any(name_at(cursor), queues); cursor->at++) {
        is_queued = true;
        is_shared |= strstr(name_at(cursor), "Shared") != NULL;
    }
    class->java_wait = is_shared ? JAVA_PARKED_SHARED : JAVA_PARKED;
    if ((is_queued && !is_shared) || text_starts_with_any(name_at(cursor), locks))
        class->kind = WAIT_OTHER_LOCK;
}

/* By the names of C1's, C2's and the interpreter's stubs. Those for a new object are left out where they may
 * also wait for its class. */
static enum wait_kind kind_by_stub(const char *name)
{
    if (strstr(name, "monitorenter") || strstr(name, "complete_monitor_locking"))
        return WAIT_MONITOR;
    bool allocates = strstr(name, "_array") || strstr(name, "newarray") || strstr(name, "new_instance_") ||
                     strstr(name, "fast_new_instance") || strstr(name, "Runtime new_instance");
    return strcasestr(name, "safepoint") || (allocates && !strstr(name, "init_check")) ? WAIT_SAFEPOINT
                                                                                       : WAIT_NONE;
}

static void classify_call(struct frame_cursor *cursor, struct wait_class *class)
{
    static const char *const waits[] = {"java.lang.Object.wait", NULL};
    const char *name = name_at(cursor);
    if (strcmp(module_at(cursor)->path, HOTSPOT_STUB_MODULE) == 0) {
        class->kind = kind_by_stub(name) ?: class->kind;
    } else if (text_ends_with(name, ".misc.Unsafe.park")) {
        classify_park(cursor, class);
    } else if (text_starts_with_any(name, waits)) {
        skip_names(cursor, waits);
        class->java_wait = JAVA_OBJECT_WAIT;
        class->kind = strcmp(name_at(cursor), "java.lang.Thread.join") == 0 ? WAIT_JOIN : class->kind;
    } else if (text_starts_with(name, "java.lang.Thread.sleep")) {
        class->kind = WAIT_SLEEP;
    } else if (strcmp(name, "java.lang.Runtime.gc") == 0) {
        class->kind = WAIT_SAFEPOINT;
    }
}

void java_classify(const struct session *session, const struct session_thread *thread,
                   struct wait_class *class)
{
    if (class->call_number != SYS_futex || !thread->depth || !session->processes[thread->process].vm.bias)
        return;
    struct frame_cursor cursor = {session, thread->frames, thread->frames + thread->depth};
    while (cursor.at < cursor.end && is_runtime_module(module_at(&cursor)->path))
        cursor.at++;
    if (cursor.at == cursor.end || strcmp(path_base_name(module_at(&cursor)->path), HOTSPOT_LIBRARY) != 0)
        return;
    /* From JDK 13 on, threads wait out a safepoint in the one futex call that the VM makes itself. */
    bool is_held = class->caller == CALLER_FOREIGN;
    while (cursor.at < cursor.end && module_at(&cursor)->kind != MODULE_JAVA)
        cursor.at++;
    class->is_jvms_own = cursor.at == cursor.end;
    if (class->is_jvms_own)
        return;
    class->java_wait = JAVA_IN_VM;
    classify_call(&cursor, class);
    /* One that is held on its way into or out of a wait for a lock still counts as waiting for that. */
    if (is_held && wait_kind_state(class->kind) != STATE_LOCK)
        class->kind = WAIT_SAFEPOINT;
}
