#include "attach/tracee.h"

#include "attach/repair.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "target/live/memory.h"

#include <string.h>
#include <sys/ptrace.h>

/* The thread is held meanwhile. */
#define CODE_READ_TIMEOUT_NS (250 * NS_PER_US)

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

static void note_cut(struct tracee *tracee, bool repaired)
{
    ++*(repaired ? &tracee->counts->repaired : &tracee->counts->disturbed);
    /* A copy between files is cut on the CPU, so a thread that never blocks may still be in one. */
    bool only_blocking = repaired && tracee->transfer.rule->shape != SHAPE_COPY;
    tracee->history.caution =
        only_blocking && tracee->history.caution < CAUTION_CUT ? CAUTION_CUT : CAUTION_STRICT;
}

void tracee_forget(struct tracee *tracee)
{
    if (tracee->suspect_read.size)
        note_cut(tracee, false);
    transfer_clear(&tracee->transfer);
    tracee->suspect_read.size = tracee->clearing_read.size = 0;
    tracee->calls_left = 0;
    tracee->was_asked_again = tracee->has_stopped = false;
    tracee->harmless_wait = (struct blocked_at){0};
    tracee->last_call = LAST_CALL_EXPOSED;
    tracee->phase = TRACEE_FREE;
}

static void read_code(const struct tracee *tracee, struct ptrace_registers *state)
{
    unsigned char before[CALL_CODE_BYTES], at[CALL_CODE_BYTES];
    uint64_t pc = arch_registers(state).pc;
    struct memory_piece pieces[] = {{.address = pc - sizeof before, .size = sizeof before, .buffer = before},
                                    {.address = pc, .size = sizeof at, .buffer = at}};
    memory_read_pieces_within(CODE_READ_TIMEOUT_NS, tracee->pid, tracee->tid, pieces, COUNT_OF(pieces));
    arch_take_code(state, (struct bytes){.at = before, .size = pieces[0].is_read ? sizeof before : 0},
                   (struct bytes){.at = at, .size = pieces[1].is_read ? sizeof at : 0});
}

/* `state` may be the tracee's own. False if it has died. */
static bool read_state(struct tracee *tracee, struct ptrace_registers *state)
{
    struct ptrace_registers read;
    if (!arch_read(tracee->tid, &read))
        return false;
    if (tracee->has_stopped)
        arch_recall_call(&read, &tracee->state);
    else if (arch_needs_code(&read))
        read_code(tracee, &read);
    tracee->has_stopped = true;
    *state = read;
    return true;
}

static void detach(struct tracee *tracee, int signal)
{
    ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)signal);
    tracee_forget(tracee);
}

static bool stays_followed(const struct tracee *tracee)
{
    return tracee->calls_left > 0 && !tracee->history.must_not_follow;
}

static void go_on_following(struct tracee *tracee, int signal)
{
    transfer_clear(&tracee->transfer);
    tracee->phase = TRACEE_BETWEEN_CALLS;
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal);
}

/* Back to its own code, from any stop but a call's entry: detaching there would cut that call. */
static void resume(struct tracee *tracee, struct stop stop)
{
    if (stays_followed(tracee) && stop.kind != STOP_GROUP)
        go_on_following(tracee, stop.signal);
    else
        detach(tracee, stop.signal);
}

static void run_to_next_syscall_stop(const struct tracee *tracee, int signal)
{
    /* Every stop cancels a pending interrupt. */
    if (tracee->must_return)
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, (long)signal);
}

static uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* `ignored_signals` also gets those that are ignored by default. Ignored ones reach only a traced thread.
 */
static struct thread_status read_signals(const struct tracee *tracee)
{
    struct thread_status status;
    uint64_t by_default =
        signal_bit(SIGCHLD) | signal_bit(SIGURG) | signal_bit(SIGWINCH) | signal_bit(SIGCONT);
    proc_status(tracee->pid, tracee->tid, &status);
    /* The first process of a container ignores whatever it does not catch. */
    if (status.inner_pid == 1)
        by_default = ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP));
    status.ignored_signals |= by_default & ~status.caught_signals;
    return status;
}

static bool has_pending_signal(const struct tracee *tracee, bool ignored)
{
    struct thread_status status = read_signals(tracee);
    return status.pending_signals & ~status.blocked_signals &
           (ignored ? status.ignored_signals : ~status.ignored_signals);
}

bool tracee_has_ignored_signal(const struct tracee *tracee)
{
    return has_pending_signal(tracee, true);
}

/* Whether the kernel would have ended a transfer here without us. */
static bool ends_transfer(const struct tracee *tracee, struct stop stop)
{
    return stop.kind == STOP_GROUP ||
           (stop.kind == STOP_SIGNAL && !(read_signals(tracee).ignored_signals & signal_bit(stop.signal)));
}

static void set_result(const struct tracee *tracee, struct ptrace_registers state, int64_t result)
{
    arch_set_result(&state, result);
    arch_write(tracee->tid, &state);
}

static bool start_step(struct tracee *tracee)
{
    /* Below the red zone. Where the ABI has none, Go still keeps a frame pointer below sp. */
    enum { LEAST_SPARED_BYTES = 128 };
    uint64_t scratch = (arch_registers(&tracee->state).sp - MAX(arch_red_zone, LEAST_SPARED_BYTES) -
                        sizeof(struct step_data)) &
                       ~(uint64_t)(CALL_ALIGNMENT - 1);
    struct ptrace_registers state = tracee->state;
    struct transfer_step step;
    if (!transfer_next(&tracee->transfer, scratch, &step) ||
        (step.has_data && !memory_write_held(tracee->tid, scratch, &step.data, sizeof step.data)))
        return false;
    arch_set_next_call(&state, &step.call);
    tracee->in_step = false;
    return arch_write(tracee->tid, &state);
}

static struct call_exit exit_of(const struct tracee *tracee, const struct ptrace_registers *state)
{
    return (struct call_exit){.pid = tracee->pid,
                              .tid = tracee->tid,
                              .call = arch_returning_from(state),
                              .result = arch_result(state),
                              .lingers = tracee->history.lingers};
}

static struct short_read short_read_of(const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    bool counts_bytes = rule->receives && rule->shape != SHAPE_NONE && rule->shape != SHAPE_MESSAGES;
    return (struct short_read){(int)call_argument(&exit->call, rule->fd_at),
                               counts_bytes ? MAX(exit->result, 0) : 0};
}

static struct short_read *harmless_read_on(struct tracee *tracee, int fd)
{
    return &tracee->history.harmless[(unsigned)fd % KNOWN_SHORT_READS];
}

static bool shows_no_low_water(struct short_read harmless, struct short_read suspect_read)
{
    return harmless.fd == suspect_read.fd && harmless.size > 0 && harmless.size <= suspect_read.size;
}

static void follow_from_here(struct tracee *tracee)
{
    tracee->calls_left = MAX(tracee->calls_left, FIRST_FOLLOWED_CALLS);
}

static bool stop_shows_call(struct stop stop)
{
    return STOPS_SHOW_CALLS || stop.kind == STOP_SYSCALL;
}

/* Where the kernel has forgotten the call, we put the thread back in front of it, and watch it until it has
 * made that call: a handler that ran first must not go unnoticed. */
static enum tracee_phase rewind_call(struct tracee *tracee, const struct call_exit *exit)
{
    struct ptrace_registers state = tracee->state;
    if (ends_transfer(tracee, tracee->stop))
        return TRACEE_FREE;
    arch_set_next_call(&state, &exit->call);
    arch_write(tracee->tid, &state);
    tracee->counts->repaired++;
    return TRACEE_RERUNNING;
}

/* The phase in which the repair goes on, or TRACEE_FREE. */
static enum tracee_phase begin_repair(struct tracee *tracee, enum repair repair, const struct call_exit *exit)
{
    if (!stop_shows_call(tracee->stop) && (repair == REPAIR_RESTART || repair == REPAIR_RERUN))
        return rewind_call(tracee, exit);
    /* A handler that runs turns this back into EINTR, as it should be. */
    int64_t restart =
        exit->result == -EINTR || exit->result == -ERESTART_RESTARTBLOCK ? -ERESTARTNOHAND : -ERESTARTNOINTR;
    if (repair == REPAIR_RESTART || repair == REPAIR_RERUN) {
        set_result(tracee, tracee->state, restart);
        tracee->counts->repaired++;
        return repair == REPAIR_RERUN && !ends_transfer(tracee, tracee->stop) ? TRACEE_RERUNNING
                                                                              : TRACEE_FREE;
    }
    if (repair == REPAIR_NONE || ends_transfer(tracee, tracee->stop))
        return TRACEE_FREE;
    if (repair == REPAIR_DOUBTFUL) {
        struct short_read read = short_read_of(exit);
        if (!shows_no_low_water(*harmless_read_on(tracee, read.fd), read)) {
            /* Only one can be cleared. A later, larger read must not clear the one that was cut. */
            if (tracee->suspect_read.size)
                note_cut(tracee, false);
            tracee->history.must_not_follow |= tracee->suspect_read.size > 0;
            tracee->suspect_read = read;
            follow_from_here(tracee);
        }
        return TRACEE_FREE;
    }
    bool finishes = repair == REPAIR_FINISH && start_step(tracee);
    if (tracee->transfer.ended)
        return TRACEE_FREE;
    note_cut(tracee, finishes);
    follow_from_here(tracee);
    return finishes ? TRACEE_FINISHING : TRACEE_FREE;
}

/* Whether a call that we cannot examine is the one that was known to survive a stop, and has ended by itself.
 */
static bool has_ended_harmless_wait(const struct tracee *tracee, const struct call_exit *exit)
{
    const struct blocked_at *wait = &tracee->harmless_wait;
    struct registers registers = arch_registers(&tracee->state);
    return call_lacks_first_argument(&exit->call) && exit->result >= 0 && registers.sp == wait->sp &&
           registers.pc == wait->pc && exit->call.number == wait->call.number &&
           memcmp(exit->call.arguments + 1, wait->call.arguments + 1,
                  sizeof wait->call.arguments - sizeof *wait->call.arguments) == 0;
}

/* The call's exit is in `tracee->state`. `is_by_signal` says that what may have cut it was not our interrupt,
 * but a signal that only reaches a traced thread, and that can come again. */
static void repair_and_resume(struct tracee *tracee, uint64_t waited_ns, bool is_by_signal)
{
    struct call_exit exit = exit_of(tracee, &tracee->state);
    exit.waited_ns = waited_ns;
    /* After a stop signal, EINTR is the documented outcome. */
    enum repair repair = tracee->stop.kind == STOP_GROUP || has_ended_harmless_wait(tracee, &exit)
                             ? REPAIR_NONE
                             : repair_needed(&exit, &tracee->transfer);
    /* Other calls report an expired timeout even when they are interrupted, so an interrupt can cut them only
     * as they begin. */
    if ((is_by_signal || call_is_fragile_on_waking(&exit.call, true)) &&
        repair_restarts_timeout(&exit, repair)) {
        note_cut(tracee, false);
        follow_from_here(tracee);
        tracee->history.must_not_follow |= is_by_signal;
    }
    tracee->history.must_not_follow |=
        is_by_signal && (repair == REPAIR_FINISH || repair == REPAIR_IMPOSSIBLE);
    tracee->last_call = LAST_CALL_CHECKED;
    tracee->in_step = tracee->must_return = false;
    tracee->phase = begin_repair(tracee, repair, &exit);
    if (tracee->phase == TRACEE_FREE)
        resume(tracee, tracee->stop);
    else
        run_to_next_syscall_stop(tracee, tracee->stop.signal);
}

/* While the followed thread is in one of its stops, the kernel may wake a sibling for such a signal instead.
 */
static bool note_ignored_signal(struct tracee *tracee)
{
    struct thread_status status = read_signals(tracee);
    bool ignored = status.ignored_signals & signal_bit(tracee->stop.signal);
    tracee->history.must_not_follow |= ignored && status.thread_count > 1;
    return ignored;
}

/* Whether its call has a result that only a signal explains, and that the kernel would not put right. */
static bool may_show_interruption(const struct tracee *tracee)
{
    struct call_exit exit = exit_of(tracee, &tracee->state);
    const struct call_rule *rule = call_rule(exit.call.number);
    if (exit.result == -EINTR || exit.result == -ERESTART_RESTARTBLOCK)
        return true;
    if (rule->shape != SHAPE_BUFFER || rule->receives)
        return false;
    SCOPED(transfer_clear) struct transfer transfer = {0};
    return transfer_begin(&transfer, &exit) == REPAIR_FINISH && !transfer.may_time_out;
}

/* For a thread that was being followed, at any stop but a call's. A signal that it ignores cuts its call as
 * an interrupt does, and so does SIGCONT, which shows as an interrupt that we have not asked for. */
static void resume_followed(struct tracee *tracee, bool was_asked)
{
    bool is_by_signal = tracee->stop.kind == STOP_SIGNAL ? note_ignored_signal(tracee) : !was_asked;
    bool is_unchecked =
        tracee->last_call == LAST_CALL_UNTOUCHED && arch_returning_from(&tracee->state).number != NO_SYSCALL;
    /* This stop is ours. A signal may have cut the call too, and its own stop would come later, or in a
     * sibling. */
    if (is_unchecked && tracee->stop.kind == STOP_INTERRUPT && !is_by_signal)
        is_by_signal = (may_show_interruption(tracee) && !has_pending_signal(tracee, false)) ||
                       (!stays_followed(tracee) && tracee_has_ignored_signal(tracee));
    if (is_unchecked && is_by_signal)
        repair_and_resume(tracee, monotonic_ns() - tracee->entered_ns, true);
    else
        resume(tracee, tracee->stop);
}

/* We do not know its calls, so any that has failed with EINTR or given a count may have been cut. */
static void release_32_bit(struct tracee *tracee)
{
    int64_t result = arch_result(&tracee->state);
    tracee->history.is_32_bit = true;
    tracee->counts->disturbed += arch_is_in_any_call(&tracee->state) && (result == -EINTR || result > 0);
    detach(tracee, tracee->stop.signal);
}

void tracee_release(struct tracee *tracee, uint64_t waited_ns)
{
    arch_assume_call(&tracee->state);
    if (!arch_is_native(&tracee->state))
        release_32_bit(tracee);
    else if (tracee->last_call == LAST_CALL_EXPOSED)
        repair_and_resume(tracee, waited_ns, false);
    else
        resume_followed(tracee, true);
}

static void continue_rerun(struct tracee *tracee, struct stop stop, const struct ptrace_registers *state)
{
    struct call_exit exit = exit_of(tracee, state);
    /* Another stop has come before the call. */
    if (stop.kind != STOP_SYSCALL && !ends_transfer(tracee, stop)) {
        run_to_next_syscall_stop(tracee, stop.signal);
        return;
    }
    if (stop.kind == STOP_SYSCALL) {
        /* Cut again, a connect() runs a third time without us, and so gets another error. */
        if (exit.result == -EINTR && !has_pending_signal(tracee, false))
            note_cut(tracee, false);
        set_result(tracee, *state, repair_rerun_result(&exit));
        /* The kernel acts on a restart code only on its way to a signal or a stop. */
        if (stays_followed(tracee))
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    } else if (!stop_shows_call(tracee->stop) && !tracee->in_step) {
        /* A handler is to run, so the call ends as it was cut. */
        arch_write(tracee->tid, &tracee->state);
    }
    resume(tracee, stop);
}

static void continue_transfer(struct tracee *tracee, struct stop stop, const struct ptrace_registers *state)
{
    struct transfer *transfer = &tracee->transfer;
    if (stop.kind == STOP_SYSCALL)
        transfer_advance(transfer, arch_result(state));
    /* Without us, the program would have got this error from its next call. */
    tracee->counts->disturbed += stop.kind == STOP_SYSCALL && transfer->exit.result < 0;
    if (tracee->must_return) {
        bool timed_out = transfer->deadline_ns && transfer->deadline_ns <= monotonic_ns();
        tracee->counts->disturbed += !transfer->ended && !timed_out;
    }
    /* A step that a signal cut is started again: the signal's own stop comes before it runs, and decides. */
    bool ends = tracee->must_return || ends_transfer(tracee, stop);
    if (!ends && (stop.kind != STOP_SYSCALL || start_step(tracee))) {
        run_to_next_syscall_stop(tracee, stop.signal);
        return;
    }
    tracee->counts->disturbed += !ends && !transfer->ended;
    arch_set_final_result(&tracee->state, transfer->exit.result);
    arch_write(tracee->tid, &tracee->state);
    resume(tracee, stop);
}

/* The kernel turns a wait that it has rewound itself into restart_syscall(), as it leaves the stop. A seccomp
 * filter sees a call only after us. */
static void undo_restart_syscall(const struct tracee *tracee, struct ptrace_registers *entry)
{
    if (tracee->phase != TRACEE_RERUNNING || arch_returning_from(entry).number != SYS_restart_syscall)
        return;
    arch_set_number(entry, arch_returning_from(&tracee->state).number);
    arch_write(tracee->tid, entry);
}

static void continue_repair(struct tracee *tracee, struct stop stop)
{
    struct ptrace_registers state;
    /* After an exec, another thread has this one's id. */
    if (!read_state(tracee, &state) || arch_registers(&state).sp != arch_registers(&tracee->state).sp) {
        detach(tracee, stop.signal);
    } else if (stop.kind == STOP_SYSCALL && !tracee->in_step) {
        tracee->in_step = true;
        undo_restart_syscall(tracee, &state);
        run_to_next_syscall_stop(tracee, 0);
    } else if (tracee->phase == TRACEE_RERUNNING) {
        continue_rerun(tracee, stop, &state);
    } else {
        continue_transfer(tracee, stop, &state);
    }
}

/* False if the thread has been let go instead. */
static bool take_entry(struct tracee *tracee, struct syscall_entry *call)
{
    bool lives = read_state(tracee, &tracee->state);
    *call = arch_returning_from(&tracee->state);
    if (lives && !call_conflicts_with_tracer(call))
        return true;
    detach(tracee, 0);
    if (call_executes(call))
        tracee->history = (struct stop_history){0};
    return false;
}

static void enter_call(struct tracee *tracee)
{
    struct syscall_entry call;
    if (!take_entry(tracee, &call))
        return;
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, NULL);
    tracee->phase = TRACEE_IN_CALL;
    tracee->last_call = LAST_CALL_UNTOUCHED;
    tracee->was_asked_again = false;
    tracee->entered_ns = monotonic_ns();
}

static void check_suspect_read(struct tracee *tracee, const struct call_exit *exit)
{
    struct short_read read = short_read_of(exit);
    if (shows_no_low_water(read, tracee->suspect_read) && (uint64_t)read.size < transfer_size(exit))
        tracee->clearing_read = read;
}

static void leave_call(struct tracee *tracee)
{
    struct call_exit exit = exit_of(tracee, &tracee->state);
    if (tracee->suspect_read.size)
        check_suspect_read(tracee, &exit);
    /* Another thread may take the signal that has woken this one, and no further stop would come. The
     * interrupt brings one, in which the call is checked. */
    if (may_show_interruption(tracee) && !has_pending_signal(tracee, false)) {
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
        /* By then, the kernel could no longer be asked for a restart. */
        if (!STOPS_SHOW_CALLS && call_was_interrupted(exit.result)) {
            repair_and_resume(tracee, monotonic_ns() - tracee->entered_ns, true);
            return;
        }
    }
    /* If it was cut, a further stop will say so. So it stays traced after a result that may be short. */
    bool transfers = call_rule(exit.call.number)->shape != SHAPE_NONE;
    bool may_be_short =
        transfers && exit.result >= 0 &&
        (uint64_t)exit.result != call_argument(&exit.call, call_rule(exit.call.number)->size_at);
    tracee->history.is_fragile |=
        !STOPS_SHOW_CALLS && ((may_be_short && exit.result > 0) || call_fails_at_stop(&exit.call));
    if (stays_followed(tracee) || call_was_interrupted(exit.result) || may_be_short)
        go_on_following(tracee, 0);
    else
        detach(tracee, 0);
}

static void continue_following(struct tracee *tracee, struct stop stop)
{
    tracee->call_stops++;
    if (stop.kind == STOP_SYSCALL && tracee->phase == TRACEE_BETWEEN_CALLS) {
        enter_call(tracee);
        return;
    }
    tracee->calls_left -= tracee->calls_left > 0;
    tracee->stop = stop;
    if (!read_state(tracee, &tracee->state))
        detach(tracee, stop.signal);
    else if (stop.kind == STOP_SYSCALL)
        leave_call(tracee);
    else
        resume_followed(tracee, tracee->was_asked_again);
}

/* Keeps the call at whose entry the thread stands from having any effect. Skipping it is best, since the
 * thread then makes it again even if we die. But a seccomp filter would see the number -1, and may kill for
 * that. */
static bool postpone_call(const struct tracee *tracee, struct syscall_entry call)
{
    struct ptrace_registers state = tracee->state;
    if (call.number == NO_SYSCALL)
        return false;
    if (!has_seccomp_filter(tracee->pid, tracee->tid))
        arch_set_next_call(&state, &call);
    else if (call_make_ineffective(&call))
        arch_set_arguments(&state, &call);
    else
        return false;
    return arch_write(tracee->tid, &state);
}

/* At the exit of a postponed call: has the thread make it again. Where a seccomp filter has trapped
 * it, the program's handler stands in for the call, and needs only its arguments. */
static void resume_postponed_call(struct tracee *tracee, const struct syscall_entry *call)
{
    struct thread_status status = read_signals(tracee);
    if (!(status.pending_signals & ~status.blocked_signals & signal_bit(SIGSYS)))
        arch_set_next_call(&tracee->state, call);
    else if (arch_read(tracee->tid, &tracee->state))
        arch_set_arguments(&tracee->state, call);
    arch_write(tracee->tid, &tracee->state);
}

/* A followed thread has entered a call just as we interrupted it. The entry's stop has used up the interrupt,
 * but not the flag that would cut the call. The thread is brought back in front of the call, and stopped
 * there.
 */
static void pass_raced_call(struct tracee *tracee)
{
    struct syscall_entry call = arch_returning_from(&tracee->state);
    tracee->in_step = !tracee->in_step;
    if (tracee->in_step) {
        if (!take_entry(tracee, &call))
            return;
        tracee->last_call = postpone_call(tracee, call) ? LAST_CALL_UNTOUCHED : LAST_CALL_EXPOSED;
    } else {
        if (tracee->last_call == LAST_CALL_UNTOUCHED)
            resume_postponed_call(tracee, &call);
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
    ptrace(PTRACE_SYSCALL, tracee->tid, NULL, NULL);
}

static void hold(struct tracee *tracee, struct stop stop)
{
    tracee->phase = TRACEE_HELD;
    tracee->stop = stop;
    if (!read_state(tracee, &tracee->state))
        detach(tracee, stop.signal);
}

/* A signal that had cut the read would have brought a stop on its way out of the call. */
static void settle_clearing_read(struct tracee *tracee, struct stop stop)
{
    struct short_read read = tracee->clearing_read;
    struct ptrace_registers state;
    tracee->clearing_read.size = 0;
    if (stop.kind != STOP_SYSCALL && (!read_state(tracee, &state) || arch_is_in_any_call(&state)))
        return;
    *harmless_read_on(tracee, read.fd) = read;
    tracee->suspect_read.size = 0;
    if (tracee->history.caution < CAUTION_CUT)
        tracee->calls_left = 0;
}

bool tracee_take_stop(struct tracee *tracee, struct stop stop)
{
    if (tracee->clearing_read.size)
        settle_clearing_read(tracee, stop);
    if (tracee_phase_is_followed(tracee->phase))
        continue_following(tracee, stop);
    else if (tracee->phase != TRACEE_PENDING)
        continue_repair(tracee, stop);
    else if (stop.kind == STOP_SYSCALL)
        pass_raced_call(tracee);
    else
        hold(tracee, stop);
    return tracee->phase == TRACEE_HELD;
}

bool tracee_interrupt(struct tracee *tracee)
{
    if (ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL) < 0)
        return false;
    tracee->phase = TRACEE_PENDING;
    tracee->in_step = false;
    return true;
}

bool tracee_must_see_exit(const struct tracee *tracee)
{
    return tracee->phase == TRACEE_RERUNNING &&
           call_rule(arch_returning_from(&tracee->state).number)->shape == SHAPE_CONNECT;
}

void tracee_end_repair(struct tracee *tracee)
{
    if (tracee->phase == TRACEE_FINISHING && !tracee->must_return) {
        tracee->must_return = true;
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
}

void tracee_interrupt_again(struct tracee *tracee)
{
    if (tracee->phase != TRACEE_PENDING)
        return;
    tracee->was_asked_again = true;
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}
