#include "diagnose/sampled_locks.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/futex.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

void read_copied_lock(const struct lock_wait_call *wait, const struct lock_copy *copy,
                      struct lock_facts *lock)
{
    const uint64_t *arguments = wait->call.arguments;
    struct futex_memory memory = {arguments[0], (uint32_t)arguments[1], (uint32_t)arguments[2], {0}};
    memcpy(memory.bytes, copy->bytes, sizeof memory.bytes);
    if (copy->address != arguments[0] || !read_held_lock(&wait->class, &memory, lock))
        *lock = (struct lock_facts){.address = arguments[0]};
}

char *name_sampled_lock(const struct session *session, uint32_t process, enum wait_kind kind,
                        uint64_t address)
{
    const struct module_load *load = session_load_at(&session->processes[process], address);
    SCOPED(free_memory) char *variable = name_lock_variable(session, load, kind, address);
    return name_lock_of_kind(kind, variable, address);
}

bool lock_is_named_by_call(const struct lock_wait_call *wait)
{
    return wait->class.call_number == SYS_futex && !wait->class.python_lock && !wait->class.java_wait;
}

bool lock_needs_examining(const struct lock_wait_call *wait)
{
    return !lock_is_named_by_call(wait) || !(wait->call.arguments[1] & FUTEX_PRIVATE_FLAG);
}

/* A lock on a file belongs to a process, which stands for a thread only if it has no other. */
static uint32_t find_holder_id(struct dump_context *context, const struct wait *wait)
{
    pid_t tid = wait->holder == HOLDER_ALIVE ? wait->owner_tid : 0;
    if (wait->kind == WAIT_FILE_LOCK && wait->peer_count == 1 &&
        dump_process_get(context, wait->owner_pid)->thread_count == 1)
        tid = wait->owner_pid;
    uint32_t index = dump_thread_index(context, tid);
    const struct session_thread *holder = index == NO_ID ? NULL : context->diagnosis->threads[index]->sampled;
    return holder ? (uint32_t)(holder - context->diagnosis->session->threads) : NO_ID;
}

/* One waiter of each Java monitor wakes now and then, which its examination allows for. */
static bool is_unmoved(struct target *target, const struct dump_thread *thread, const struct wait *wait)
{
    struct sched_times now;
    return wait->is_java || (target->thread_times(target, thread->pid, thread->tid, &now) &&
                             sched_times_equal(&now, &thread->times));
}

void examine_sampled_locks(struct target *target, const struct session *session, const uint32_t *threads,
                           size_t count, examined_lock_visitor *visit, void *visitor_context)
{
    struct dump_context context;
    context_begin(&context, target, session);
    dump_add_session_threads(&context, NULL);
    for (size_t i = 0; i < count; i++) {
        uint32_t index = dump_thread_index(&context, session->threads[threads[i]].tid);
        if (index == NO_ID)
            continue;
        const struct dump_thread *thread = context.diagnosis->threads[index];
        struct wait wait = wait_examine(&context, thread);
        bool is_on_file = wait.kind == WAIT_FILE_LOCK && wait.object;
        const char *name = is_on_file     ? context_format(&context, "the lock on %s", wait.object)
                           : wait.address ? wait.lock
                                          : NULL;
        if (name && is_unmoved(target, thread, &wait))
            visit(visitor_context,
                  &(struct examined_lock){threads[i], find_holder_id(&context, &wait), name, wait.address});
    }
    context_end(&context);
    diagnosis_destroy(context.diagnosis);
}
