/* Cases that take signals: each must arrive once, in order, and as it was sent. */
#pragma once

#include "canary_probe.h"

enum { SIGNAL_VALUE = 42, MOST_PENDING = 32 };

static _Thread_local volatile sig_atomic_t signals_seen, broken_pipes;
static _Thread_local struct probe *signalled_probe;

static void on_numbered_signal(struct probe *probe, const siginfo_t *info)
{
    int number = info->si_value.sival_int;
    probe->disturbed += number != probe->next_signal || info->si_code != SI_QUEUE;
    probe->next_signal = number + 1;
}

#ifdef __aarch64__
#define BREAKPOINT "brk #0"

/* The pc is still at the instruction. */
static bool pass_breakpoint(const siginfo_t *info, ucontext_t *context)
{
    context->uc_mcontext.pc += 4;
    return info->si_code == TRAP_BRKPT;
}
#else
#define BREAKPOINT "int3"

static bool pass_breakpoint(const siginfo_t *info, ucontext_t *context)
{
    (void)context;
    return info->si_code == SI_KERNEL;
}
#endif

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (number == SIGPIPE)
        broken_pipes++;
    else if (number == SIGTRAP)
        signals_seen += pass_breakpoint(info, context);
    else if (number == SIGRTMIN + 1)
        on_numbered_signal(signalled_probe, info);
    else
        signals_seen += info->si_value.sival_int == SIGNAL_VALUE;
}

static void catch_signals(void)
{
    const int numbers[] = {SIGPIPE, SIGTRAP, SIGALRM, SIGRTMIN, SIGRTMIN + 1};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
}

static bool queued_signal(struct probe *probe)
{
    (void)probe;
    int before = signals_seen;
    pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){.sival_int = SIGNAL_VALUE});
    return signals_seen == before + 1;
}

/* A tracer's own stops are reported as SIGTRAP too. */
static bool breakpoint(struct probe *probe)
{
    (void)probe;
    int before = signals_seen;
    __asm__ volatile(BREAKPOINT);
    return signals_seen == before + 1;
}

static void send_numbered_signals(struct probe *probe)
{
    union sigval number = {.sival_int = probe->signals_sent};
    if (probe->calls && number.sival_int - probe->next_signal < MOST_PENDING)
        probe->signals_sent += pthread_sigqueue(probe->thread, SIGRTMIN + 1, number) == 0;
    nap();
}

/* The handler does the checking. The call only lets signals arrive on the way out of the kernel too. */
static bool take_numbered_signals(struct probe *probe)
{
    signalled_probe = probe;
    return getppid() >= 0;
}

static void signal_now_and_then(struct probe *probe)
{
    nap();
    /* A standard signal, since a queue of them could fill while the thread waits for a CPU. */
    pthread_sigqueue(probe->thread, SIGALRM, (union sigval){.sival_int = SIGNAL_VALUE});
}
