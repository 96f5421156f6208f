/* A signal handler that waits for a lock of the C library, in a thread that it has interrupted under that
 * lock. Such locks name no holder, and the process's other threads may go on working. */
#include "diagnose/verdict/findings.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/confirm_waits.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"
#include "diagnose/waits/signals.h"

#include <string.h>
#include <sys/syscall.h>

/* Far longer than the C library holds a lock, unless it is stuck. */
#define HOLD_NS (100 * NS_PER_MS)

/* Levels of a stack that are all in one module. */
struct call {
    const struct frame *frames;
    size_t depth;
};

static struct call call_at(const struct dump_thread *thread, size_t level)
{
    size_t end = level;
    while (end < thread->depth && thread->frames[end].module == thread->frames[level].module)
        end++;
    return (struct call){thread->frames + level, end - level};
}

static const char *name_of(const struct session *session, struct frame frame)
{
    return symbols_function_name(session->modules[frame.module].symbols, frame.address) ?: "";
}

/* By whole names, since in a static program the call has the program's own functions too. */
static bool awaits_allocator(const struct session *session, struct call call)
{
    static const char *const names[] = {"malloc",   "calloc",         "realloc",       "free",       "cfree",
                                        "memalign", "posix_memalign", "aligned_alloc", "malloc_trim"};
    for (size_t level = 0; level < call.depth; level++) {
        const char *name = libc_name_without_decoration(name_of(session, call.frames[level]));
        if (text_starts_with_any(name, (const char *const[]){"int_free", "malloc_fork_lock", NULL}))
            return true;
        name += text_starts_with(name, "libc_") ? strlen("libc_") : 0;
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (strcmp(name, names[i]) == 0)
                return true;
    }
    return false;
}

/* fork() takes all the allocator's locks. */
static bool may_be_in_allocator(const struct session *session, struct call call)
{
    static const char *const parts[] = {"alloc", "free", "memalign", "mallinfo", "mallopt", "fork"};
    for (size_t level = 0; level < call.depth; level++)
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (strstr(name_of(session, call.frames[level]), parts[i]))
                return true;
    return false;
}

static bool have_function_in_common(const struct session *session, struct call a, struct call b)
{
    struct symbols *symbols = session->modules[a.frames->module].symbols;
    for (size_t i = 0; i < a.depth; i++) {
        struct symbol_answer function = symbols_lookup_frame(symbols, a.frames[i]);
        for (size_t k = 0; k < b.depth; k++)
            if (b.frames[k].address >= function.start && b.frames[k].address < function.end)
                return true;
    }
    return false;
}

static bool is_signal_frame(const struct session *session, struct frame frame)
{
    struct symbols *symbols = session->modules[frame.module].symbols;
    return strcmp(symbols_lookup_frame(symbols, frame).places->function.name, SIGNAL_FRAME_NAME) == 0;
}

/* In a static program, the frames that a handler has interrupted are in the same module. */
static struct call waiting_call(const struct session *session, const struct dump_thread *thread)
{
    struct call call = call_at(thread, 0);
    size_t depth = 1;
    while (depth < call.depth && !is_signal_frame(session, call.frames[depth]))
        depth++;
    return (struct call){call.frames, depth};
}

/* The call that a handler has interrupted, if it takes the lock that the thread waits for; or depth 0. */
static struct call find_interrupted_call(const struct session *session, const struct dump_thread *thread)
{
    for (size_t level = 1; thread->wait.kind == WAIT_LIBC_LOCK && level + 1 < thread->depth; level++) {
        uint32_t libc = thread->frames->module;
        if (thread->frames[level].module != libc || thread->frames[level + 1].module != libc ||
            !is_signal_frame(session, thread->frames[level]))
            continue;
        struct call waiting = waiting_call(session, thread), interrupted = call_at(thread, level + 1);
        if ((awaits_allocator(session, waiting) && may_be_in_allocator(session, interrupted)) ||
            have_function_in_common(session, waiting, interrupted))
            return interrupted;
    }
    return (struct call){0};
}

const char *describe_reentry(struct dump_context *context, const struct dump_thread *thread)
{
    const struct session *session = context->diagnosis->session;
    struct call interrupted = find_interrupted_call(session, thread);
    if (interrupted.depth == 0)
        return NULL;
    size_t outer = (size_t)(interrupted.frames - thread->frames) + interrupted.depth;
    const char *name = name_of(session, thread->frames[outer - 1]);
    const char *place = describe_place(context, thread->frames + outer, thread->depth - outer);
    return context_format(context, "it is in a signal handler, which has interrupted %s%s%s",
                          *name ? name : "the C library", place ? " " : "", place ?: "");
}

static bool is_blocked_as_sampled(struct dump_context *context, const struct dump_thread *thread)
{
    struct blocked_at now;
    return thread->activity == ACTIVITY_BLOCKED &&
           context->target->thread_call(context->target, thread->pid, thread->tid, &now) == CALL_BLOCKED &&
           now.sp == thread->sampled->sp && now.call.arguments[0] == thread->call.arguments[0];
}

/* Whether `other` has been seen without the allocator's lock since `waiter` began to wait for it. Had it
 * released the lock in between, a waiter would have run. */
static bool cannot_hold(struct dump_context *context, const struct dump_thread *waiter,
                        const struct dump_thread *other)
{
    const struct session *session = context->diagnosis->session;
    if (other->truncated)
        return false;
    bool is_blocked = is_blocked_as_sampled(context, other);
    if (is_blocked && other->wait.kind == WAIT_LIBC_LOCK && other->wait.address == waiter->wait.address)
        return true;
    /* A stripped library may show no name of the allocator's. */
    uint32_t libc = waiter->frames->module;
    if (!is_blocked && (other->tick <= waiter->tick || other->frames->module == libc))
        return false;
    for (size_t level = 0; level < other->depth; level++)
        if (other->frames[level].module == libc &&
            (may_be_in_allocator(session, (struct call){other->frames + level, 1}) ||
             is_signal_frame(session, other->frames[level])))
            return false;
    return other->wait.kind != WAIT_LIBC_LOCK;
}

/* Only the allocator is known to hold its locks for no longer than its own functions run. */
static bool is_only_possible_holder(struct dump_context *context, const struct dump_thread *waiter)
{
    const struct dump_process *process = dump_process_get(context, waiter->pid);
    const struct session *session = context->diagnosis->session;
    if (!process->listed || !awaits_allocator(session, waiting_call(session, waiter)))
        return false;
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct dump_thread *other = context->diagnosis->threads[process->threads[i]];
        if (other != waiter && !cannot_hold(context, waiter, other))
            return false;
    }
    struct sched_times now;
    return context->target->thread_times(context->target, waiter->pid, waiter->tid, &now) &&
           sched_times_equal(&now, &waiter->times);
}

static void report(struct dump_context *context, struct dump_thread *waiter, bool proven)
{
    const char *seen = context_format(context, "a signal handler in %s waits for a lock that its own thread",
                                      describe_process(context, waiter->pid));
    struct finding *finding =
        proven ? finding_add(context, FINDING_DEADLOCK, context_format(context, "Deadlock: %s holds", seen))
               : finding_add(context, FINDING_POSSIBLE_CYCLE,
                             context_format(context, "Cycle: %s probably holds", seen));
    finding->proven = proven;
    finding_involve(finding, &waiter, 1, proven ? ROLE_DEADLOCKED : ROLE_IN_CYCLE);
    finding_describe(context, finding, &waiter, 1);
    finding_detail(finding, describe_reentry(context, waiter));
}

void find_reentered_locks(struct dump_context *context, bool proven_only)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(free_memory) bool *suspect = allocate(diagnosis->thread_count, sizeof *suspect);
    SCOPED(free_memory) bool *proven = allocate(diagnosis->thread_count, sizeof *proven);
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        const struct dump_thread *thread = diagnosis->threads[i];
        if (thread->role != ROLE_NONE || !thread->wait.needs_own_thread || thread->wait.timed ||
            find_interrupted_call(diagnosis->session, thread).depth == 0)
            continue;
        proven[i] = !native_releasing_signal(context, thread) && is_only_possible_holder(context, thread);
        suspect[i] = proven[i] || !proven_only;
    }
    confirm_waits(context, suspect, HOLD_NS);
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        if (suspect[i])
            report(context, diagnosis->threads[i], proven[i]);
}
