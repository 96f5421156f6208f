/* A signal makes the main thread leave its wait, and run the handler. That may release any lock, or raise an
 * exception. */
#include "diagnose/python/waits.h"

#include "diagnose/dump_threads.h"
#include "diagnose/python/processes.h"
#include "diagnose/waits/examine.h"
#include "runtime/python/signals.h"

#include <signal.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))

/* Leaves out faults, which no waiting thread has; SIGABRT where faulthandler takes it with those; and the
 * signals that the C library keeps for itself. */
static uint64_t without_harmless(uint64_t caught)
{
    uint64_t faults = BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL);
    return caught & ~(faults | (caught & BIT(SIGSEGV) ? BIT(SIGABRT) : 0) | BIT(32) | BIT(33));
}

int python_handled_signal(struct dump_context *context, const struct dump_thread *thread)
{
    uint64_t caught = without_harmless(dump_process_get(context, thread->pid)->caught_signals);
    if (caught != BIT(SIGINT))
        return __builtin_ffsll((long long)(caught & ~BIT(SIGINT)));
    struct python_reader reader;
    if (!python_reader_of(context, thread, &reader))
        return SIGINT;
    struct python_states states = python_states_of(context, &reader);
    return states.count && python_has_default_sigint(&reader, states.items[states.count - 1].interpreter)
               ? 0
               : SIGINT;
}

/* The C library goes back into its own waits, and the interpreter into that for the GIL. */
static bool returns_to_python(struct dump_context *context, const struct dump_thread *thread)
{
    struct python_reader reader;
    return thread->tid == thread->pid && (thread->wait.is_python_lock || thread->wait.peer_count > 0) &&
           python_reader_of(context, thread, &reader);
}

/* As for native waits, a signal that someone would have to send does not count. */
void find_python_handler(struct dump_context *context, struct dump_thread *thread)
{
    struct wait *wait = &thread->wait;
    uint64_t caught = dump_process_get(context, thread->pid)->caught_signals;
    if (caught & BIT(SIGALRM) && (wait->needs_own_thread || returns_to_python(context, thread)))
        wait->signal = SIGALRM;
    else if (caught & BIT(SIGCHLD) && wait->needs_own_thread && *children_of(context, thread->pid))
        wait->signal = SIGCHLD;
}
