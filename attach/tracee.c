#include "attach/tracee.h"

#include "attach/memory.h"
#include "attach/repair.h"
#include "base/clock.h"
#include "base/scope.h"

#include <sys/ptrace.h>

struct stop stop_classify(const siginfo_t *event)
{
    int signal = event->si_status & 0xff;
    if (event->si_code != CLD_TRAPPED && event->si_code != CLD_STOPPED)
        return (struct stop){.kind = STOP_GONE};
    if (event->si_status >> 8 == PTRACE_EVENT_STOP)
        return (struct stop){.kind = signal == SIGTRAP ? STOP_INTERRUPT : STOP_GROUP};
    if (signal == (SIGTRAP | 0x80))
        return (struct stop){.kind = STOP_SYSCALL};
    return (struct stop){.kind = STOP_SIGNAL, .signal = signal};
}

void tracee_forget(struct tracee *tracee)
{
    transfer_clear(&tracee->transfer);
    tracee->phase = TRACEE_FREE;
}

static void detach(struct tracee *tracee, int signal)
{
    ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)signal);
    tracee_forget(tracee);
}

static void run_to_next_syscall_stop(const struct tracee *tracee, int signal)
{
    /* Every stop cancels a pending interrupt. */
    if (tracee->must_return)
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal);
}

/* Such a signal reaches a thread only because it is traced. */
static bool is_ignored(const struct tracee *tracee, int signal)
{
    SCOPED(free_memory) char *status = proc_read("%d/task/%d/status", tracee->pid, tracee->tid);
    uint64_t bit = UINT64_C(1) << (signal - 1);
    bool by_default = signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH || signal == SIGCONT;
    return (proc_number(status, "SigIgn", 16) & bit) ||
           (by_default && !(proc_number(status, "SigCgt", 16) & bit));
}

/* Whether the kernel would have ended a transfer here without us. */
static bool ends_transfer(const struct tracee *tracee, struct stop stop)
{
    return stop.kind == STOP_GROUP || (stop.kind == STOP_SIGNAL && !is_ignored(tracee, stop.signal));
}

static void set_result(const struct tracee *tracee, struct user_regs_struct state, int64_t result)
{
    arch_set_result(&state, result);
    arch_write(tracee->tid, &state);
}

static bool start_step(struct tracee *tracee)
{
    /* Below the red zone, where a signal handler's frame would go. */
    uint64_t scratch =
        (arch_registers(&tracee->state).sp - arch_red_zone - sizeof(struct step_data)) & ~UINT64_C(15);
    struct user_regs_struct state = tracee->state;
    struct transfer_step step;
    if (!transfer_next(&tracee->transfer, scratch, &step) ||
        (step.has_data && !memory_write_held(tracee->tid, scratch, &step.data, sizeof step.data)))
        return false;
    arch_aim_at(&state, &step.call);
    tracee->in_step = false;
    return arch_write(tracee->tid, &state);
}

static void return_sum(struct tracee *tracee, int signal)
{
    arch_set_final_result(&tracee->state, tracee->transfer.exit.result);
    arch_write(tracee->tid, &tracee->state);
    detach(tracee, signal);
}

static struct call_exit exit_of(const struct tracee *tracee, const struct user_regs_struct *state)
{
    return (struct call_exit){.pid = tracee->pid,
                              .tid = tracee->tid,
                              .call = arch_returning_from(state),
                              .result = arch_result(state)};
}

bool tracee_hold(struct tracee *tracee, struct stop stop)
{
    if (!arch_read(tracee->tid, &tracee->state)) {
        detach(tracee, stop.signal);
        return false;
    }
    tracee->phase = TRACEE_HELD;
    tracee->stop = stop;
    tracee->in_step = tracee->must_return = false;
    return true;
}

static enum tracee_phase begin_repair(struct tracee *tracee, enum repair repair, struct repair_counts *counts)
{
    /* A handler that runs turns this back into EINTR, as it should be. */
    int64_t restart = arch_result(&tracee->state) < 0 ? -ERESTARTNOHAND : -ERESTARTNOINTR;
    switch (repair) {
    case REPAIR_RESTART:
    case REPAIR_RERUN:
        set_result(tracee, tracee->state, restart);
        counts->repaired++;
        return repair == REPAIR_RERUN && tracee->stop.kind == STOP_INTERRUPT ? TRACEE_RERUNNING : TRACEE_FREE;
    case REPAIR_FINISH:
        if (ends_transfer(tracee, tracee->stop) || !start_step(tracee))
            return TRACEE_FREE;
        counts->repaired++;
        return TRACEE_FINISHING;
    case REPAIR_IMPOSSIBLE:
        counts->disturbed += tracee->stop.kind == STOP_INTERRUPT;
        return TRACEE_FREE;
    default:
        return TRACEE_FREE;
    }
}

void tracee_release(struct tracee *tracee, uint64_t waited_ns, struct repair_counts *counts)
{
    struct call_exit exit = exit_of(tracee, &tracee->state);
    exit.waited_ns = waited_ns;
    /* After a stop signal, EINTR is the documented outcome. */
    enum repair repair =
        tracee->stop.kind == STOP_GROUP ? REPAIR_NONE : repair_needed(&exit, &tracee->transfer);
    tracee->phase = begin_repair(tracee, repair, counts);
    if (tracee->phase == TRACEE_FREE)
        detach(tracee, tracee->stop.signal);
    else
        run_to_next_syscall_stop(tracee, tracee->stop.signal);
}

static void end_rerun(struct tracee *tracee, struct stop stop, const struct user_regs_struct *state)
{
    struct call_exit exit = exit_of(tracee, state);
    if (stop.kind == STOP_SYSCALL)
        set_result(tracee, *state, repair_rerun_result(&exit));
    detach(tracee, stop.signal);
}

static void continue_transfer(struct tracee *tracee, struct stop stop, const struct user_regs_struct *state,
                              struct repair_counts *counts)
{
    struct transfer *transfer = &tracee->transfer;
    if (stop.kind == STOP_SYSCALL)
        transfer_advance(transfer, arch_result(state));
    /* The error was due at its next call. */
    counts->disturbed += stop.kind == STOP_SYSCALL && transfer->exit.result < 0;
    if (tracee->must_return) {
        bool timed_out = transfer->deadline_ns && transfer->deadline_ns <= monotonic_ns();
        counts->disturbed += !transfer->ended && !timed_out;
    }
    /* A step that a signal cut is started again: the signal's own stop comes before it runs, and decides. */
    if (tracee->must_return || ends_transfer(tracee, stop) ||
        (stop.kind == STOP_SYSCALL && !start_step(tracee)))
        return_sum(tracee, stop.signal);
    else
        run_to_next_syscall_stop(tracee, stop.signal);
}

void tracee_continue_repair(struct tracee *tracee, struct stop stop, struct repair_counts *counts)
{
    struct user_regs_struct state;
    /* After an exec, another thread has this one's id. */
    if (!arch_read(tracee->tid, &state) || arch_registers(&state).sp != arch_registers(&tracee->state).sp) {
        detach(tracee, stop.signal);
    } else if (stop.kind == STOP_SYSCALL && !tracee->in_step) {
        tracee->in_step = true;
        run_to_next_syscall_stop(tracee, 0);
    } else if (tracee->phase == TRACEE_RERUNNING) {
        end_rerun(tracee, stop, &state);
    } else {
        continue_transfer(tracee, stop, &state, counts);
    }
}

void tracee_end_repair(struct tracee *tracee)
{
    if (tracee->phase == TRACEE_FINISHING && !tracee->must_return) {
        tracee->must_return = true;
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
}

void tracee_interrupt_again(const struct tracee *tracee)
{
    if (tracee->phase == TRACEE_PENDING)
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}
