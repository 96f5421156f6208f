#include "diagnose/waits/signals.h"

#include "diagnose/dump_threads.h"

#include <signal.h>

/* Crash reporters, as Python's faulthandler, take SIGABRT with the faults. */
uint64_t handled_signals(struct dump_context *context, pid_t pid)
{
    uint64_t caught = dump_process_get(context, pid)->caught_signals;
    uint64_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL);
    return caught & ~(faults | (caught & SIGNAL_BIT(SIGSEGV) ? SIGNAL_BIT(SIGABRT) : 0) | SIGNAL_BIT(32) |
                      SIGNAL_BIT(33));
}

uint64_t signals_handled_by(struct dump_context *context, const struct dump_thread *thread)
{
    uint64_t handled = handled_signals(context, thread->pid);
    struct thread_status status = {0};
    if (handled)
        context->target->thread_status(context->target, thread->pid, thread->tid, &status);
    return handled & ~status.blocked_signals;
}

/* Nearly every program handles SIGINT, so another one tells more. */
int pick_signal(uint64_t signals)
{
    return __builtin_ffsll((long long)(signals & ~SIGNAL_BIT(SIGINT) ?: signals));
}

/* A handler in any thread may post a semaphore or signal a condition. None may release a lock, but that of an
 * alarm may jump out of its own thread's wait. */
int native_releasing_signal(struct dump_context *context, const struct dump_thread *thread)
{
    /* Of a call by unknown code, only the arguments have suggested a lock. */
    bool is_guess = thread->class.caller == CALLER_UNKNOWN && thread->wait.kind != WAIT_LIBC_LOCK;
    if (thread->state != STATE_LOCK || is_guess)
        return pick_signal(handled_signals(context, thread->pid));
    return pick_signal(signals_handled_by(context, thread) & SIGNAL_BIT(SIGALRM));
}
