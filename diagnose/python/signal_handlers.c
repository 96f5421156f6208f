/* A signal makes the main thread leave its wait, and run the handler. That may release any lock, or raise an
 * exception. */
#include "diagnose/python/waits.h"

#include "diagnose/dump_threads.h"
#include "diagnose/python/library_waits.h"
#include "diagnose/python/processes.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/signals.h"

#include <signal.h>

bool runs_python(struct dump_context *context, const struct dump_thread *thread)
{
    struct python_reader reader;
    return python_reader_of(context, thread, &reader);
}

static struct python_handlers handlers_of(struct dump_context *context, const struct dump_thread *thread)
{
    struct cache_key key = {"signal handlers", (uint64_t)thread->pid, 0};
    const struct python_handlers *known = cache_find(context, key);
    if (known)
        return *known;
    struct python_handlers handlers = {0};
    struct python_reader reader;
    if (python_reader_of(context, thread, &reader)) {
        struct python_states states = python_states_of(context, &reader);
        if (states.count)
            handlers = python_handlers_read(&reader, states.items[states.count - 1].interpreter);
    }
    cache_store(context, key, &handlers, sizeof handlers);
    return handlers;
}

int python_handled_signal(struct dump_context *context, const struct dump_thread *thread)
{
    uint64_t caught = handled_signals(context, thread->pid);
    return pick_signal(caught == SIGNAL_BIT(SIGINT) ? caught & ~handlers_of(context, thread).raising
                                                    : caught);
}

/* The C library goes back into its own waits, and the interpreter into that for the GIL. */
static bool returns_to_python(struct dump_context *context, const struct dump_thread *thread)
{
    return thread->tid == thread->pid && (thread->wait.is_python_lock || thread->wait.peer_count > 0) &&
           runs_python(context, thread);
}

/* Only the main thread runs them, and none while it is in a wait that goes on after a signal. One without
 * Python frames need not be the interpreter's main thread. */
static bool can_run_handlers(struct dump_context *context, const struct dump_thread *thread)
{
    uint32_t index = dump_thread_index(context, thread->pid);
    const struct dump_thread *leader = index == NO_ID ? NULL : context->diagnosis->threads[index];
    struct python_reader reader;
    if (!leader || returns_to_python(context, leader) || leader->wait.kind == WAIT_SEMAPHORE ||
        !leader->wait.lock || !python_reader_of(context, leader, &reader))
        return true;
    struct python_frames frames = python_frames_of(context, &reader, leader->tid, LIBRARY_DEPTH);
    free(frames.items);
    return frames.count == 0;
}

int python_signal_with_function(struct dump_context *context, const struct dump_thread *thread)
{
    uint64_t caught = handled_signals(context, thread->pid);
    if (!caught || !can_run_handlers(context, thread))
        return 0;
    struct python_handlers handlers = handlers_of(context, thread);
    return pick_signal(caught & ~(handlers.native | handlers.raising));
}

/* As for native waits, a signal that someone would have to send does not count. */
void find_python_handler(struct dump_context *context, struct dump_thread *thread)
{
    struct wait *wait = &thread->wait;
    uint64_t caught = dump_process_get(context, thread->pid)->caught_signals;
    if (!(caught & (SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGCHLD))) || !runs_python(context, thread))
        return;
    if (caught & SIGNAL_BIT(SIGALRM) && (wait->needs_own_thread || returns_to_python(context, thread)))
        wait->signal = SIGALRM;
    else if (caught & SIGNAL_BIT(SIGCHLD) && wait->needs_own_thread && *children_of(context, thread->pid))
        wait->signal = SIGCHLD;
}
