/* The signal that a core was written for, and the thread that took it. */
#include "diagnose/verdict/core_findings.h"

#include "base/signal_name.h"
#include "diagnose/dump_threads.h"
#include "diagnose/syscall_table.h"
#include "diagnose/verdict/finding_text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

static bool can_be_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGSYS;
}

static bool is_fault(const struct core_signal *signal)
{
    return can_be_fault(signal->number) && (!signal->has_details || signal->code > 0);
}

static bool is_from_itself(struct dump_context *context, const struct core_facts *core)
{
    struct thread_status status;
    context->target->thread_status(context->target, core->pid, core->pid, &status);
    return core_signal_was_sent(&core->signal) && core->signal.sender == status.inner_pid;
}

enum origin {
    ORIGIN_ELSEWHERE,
    ORIGIN_OTHER_THREAD,
    ORIGIN_SOME_THREAD, /* kill() of the own process, which any thread may take */
    /* The thread that took the signal has caused these. */
    ORIGIN_FAULT,
    ORIGIN_FAULT_RAISED_AGAIN,
    ORIGIN_RAISED,
    ORIGIN_FILE_SIZE,
};

static enum origin origin_of(struct dump_context *context, const struct core_facts *core,
                             const struct dump_thread *thread)
{
    const struct core_signal *signal = &core->signal;
    /* A debugger's breakpoint is a SIGTRAP too. */
    if (is_fault(signal))
        return core->is_from_kernel || signal->number != SIGTRAP ? ORIGIN_FAULT : ORIGIN_ELSEWHERE;
    if (!is_from_itself(context, core))
        return ORIGIN_ELSEWHERE;
    /* The kernel sends SIGXFSZ in the writer's name. */
    if (signal->code != SI_TKILL)
        return signal->number == SIGXFSZ ? ORIGIN_FILE_SIZE : ORIGIN_SOME_THREAD;
    if (activity_lasts(thread->activity))
        return ORIGIN_OTHER_THREAD;
    if (signal->is_leaving_raise)
        return ORIGIN_RAISED;
    return can_be_fault(signal->number) ? ORIGIN_FAULT_RAISED_AGAIN : ORIGIN_OTHER_THREAD;
}

static const char *describe_bad_access(struct dump_context *context, const struct core_signal *signal,
                                       const struct dump_thread *thread)
{
    if (signal->is_outside_code)
        return context_format(context, "it jumped to 0x%" PRIx64 ", where there is no code", signal->address);
    /* An sp that is garbage leads to no caller. */
    bool overflows = signal->overflows_stack && thread->depth > 1;
    if (signal->code == SI_KERNEL)
        return overflows ? "its stack has probably overflowed, and had no room for the signal's handler"
                         : "the processor gave no address, as for a pointer that is garbage";
    const char *reason = signal->code == SEGV_MAPERR ? "is not mapped" : "may not be used that way";
    return context_format(context, "address 0x%" PRIx64 " %s", signal->address,
                          overflows ? "is at the end of its stack, which has probably overflowed" : reason);
}

static bool is_in_handler(const struct session *session, const struct dump_thread *thread)
{
    for (size_t i = 0; i < thread->depth; i++) {
        struct frame frame = thread->frames[i];
        const char *name = symbols_function_name(session->modules[frame.module].symbols, frame.address);
        if (name && strcmp(name, SIGNAL_FRAME_NAME) == 0)
            return true;
    }
    return false;
}

/* These three give NULL where the signal's name says all that is known. */
static const char *describe_fault(struct dump_context *context, const struct core_signal *signal,
                                  const struct dump_thread *thread)
{
    if (signal->number == SIGSEGV)
        return describe_bad_access(context, signal, thread);
    if (signal->number == SIGBUS && signal->code == BUS_ADRERR)
        return context_format(context, "address 0x%" PRIx64 " has no page, as past the end of a mapped file",
                              signal->address);
    if (signal->number == SIGFPE && signal->code == FPE_INTDIV)
        return "it divided an integer by zero, or the result was too large";
    if (signal->number == SIGSYS)
        return context_format(context, "a seccomp filter forbids system call %s",
                              syscall_info(signal->call).name ?: context_format(context, "%d", signal->call));
    return NULL;
}

static const char *describe_sender(struct dump_context *context, const struct core_signal *signal)
{
    if (core_signal_was_sent(signal))
        return signal->sender > 0 ? context_format(context, "process %d sent it", signal->sender)
                                  : "a process outside its PID namespace sent it";
    return signal->code == SI_KERNEL && !is_fault(signal) ? "the kernel sent it, as for a key or a limit"
                                                          : NULL;
}

static const char *describe_cause(struct dump_context *context, const struct core_signal *signal,
                                  enum origin origin, const struct dump_thread *thread)
{
    switch (origin) {
    case ORIGIN_FAULT:
        return signal->has_details ? describe_fault(context, signal, thread) : NULL;
    case ORIGIN_FAULT_RAISED_AGAIN:
        return "the process sent it itself, as a handler does that has caught a fault here";
    case ORIGIN_RAISED:
        return is_in_handler(context->diagnosis->session, thread)
                   ? "the handler of an earlier signal raised it; that one arrived under " SIGNAL_FRAME_NAME
                   : "the process sent it itself";
    case ORIGIN_FILE_SIZE:
        return "it wrote past the limit on a file's size; see `ulimit -f`";
    case ORIGIN_OTHER_THREAD:
        return "another of its threads sent it";
    case ORIGIN_SOME_THREAD:
        return "the process sent it itself";
    default:
        return describe_sender(context, signal);
    }
}

/* Reports the signal only if whether it is a crash is as `has_crashed` says. */
static bool report_signal(struct dump_context *context, bool has_crashed)
{
    const struct core_facts *core = context->target->core;
    uint32_t index = core && core->signal.number ? dump_thread_index(context, core->signal.tid) : NO_ID;
    if (index == NO_ID)
        return false;
    struct dump_thread *thread = context->diagnosis->threads[index];
    enum origin origin = origin_of(context, core, thread);
    if ((origin >= ORIGIN_FAULT) != has_crashed)
        return false;
    const char *taker = describe_threads(context, &thread, 1);
    if (thread->tid != core->pid)
        taker = context_format(context, "%s of %s", taker, describe_process(context, core->pid));
    struct finding *finding =
        finding_add(context, FINDING_SIGNAL,
                    context_format(context, "%s: %s took %s (%s)", has_crashed ? "Crash" : "Signal", taker,
                                   signal_name(core->signal.number).text, strsignal(core->signal.number)));
    finding_involve(finding, &thread, 1, has_crashed ? ROLE_CRASHED : ROLE_NONE);
    const char *cause = describe_cause(context, &core->signal, origin, thread);
    if (cause)
        finding_detail(finding, cause);
    if (has_crashed)
        finding_locate(context, finding, core->signal.is_outside_code ? "the call is " : "", thread);
    return true;
}

bool find_crash(struct dump_context *context)
{
    return report_signal(context, true);
}

void find_sent_signal(struct dump_context *context)
{
    report_signal(context, false);
}
