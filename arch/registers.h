/* A thread's registers as ptrace, /proc, perf events and signal frames give them, and what they say about the
 * system call that it is in. */
#pragma once

#include "arch/syscall.h"
#include "base/bytes.h"
#include "base/snapshot.h"
#include "machine.h"

#include <sys/types.h>

/* Bytes below sp that a function may use without moving sp. */
extern const size_t arch_red_zone;

/* For a thread in a ptrace stop. False if it has died. */
bool arch_read(pid_t tid, struct ptrace_registers *state);
bool arch_write(pid_t tid, const struct ptrace_registers *state);

/* Takes what it needs from one of a thread's notes in a core, beginning with NT_PRSTATUS. No note that it
 * needs is longer than the constant. */
enum { LONGEST_REGISTER_NOTE_BYTES = 512 };
void arch_take_core_note(struct ptrace_registers *state, uint32_t type, struct bytes contents);
/* For a thread of a core. */
uint64_t arch_thread_pointer(const struct ptrace_registers *state);

/* Unless STOPS_SHOW_CALLS, a state that has just been read needs one of these two before it tells of a call.
 * The first takes the state at the thread's last stop, if it has been traced at each call since. */
void arch_recall_call(struct ptrace_registers *state, const struct ptrace_registers *earlier);
/* The second takes CALL_CODE_BYTES from before and from at its pc; either is empty if it cannot be read. It
 * is called only if the code is needed. A call that has returned then has LOST_ARGUMENT. */
bool arch_needs_code(const struct ptrace_registers *state);
void arch_take_code(struct ptrace_registers *state, struct bytes before, struct bytes at);
/* Where the code could not be read, the state tells of no call. This takes it for a return from the call that
 * its registers would stand for, so that one which may have been cut is counted. */
void arch_assume_call(struct ptrace_registers *state);

/* False for 32-bit code, whose system calls are numbered differently. */
bool arch_is_native(const struct ptrace_registers *state);
/* Whether it is entering or returning from a system call, also in 32-bit code. */
bool arch_is_in_any_call(const struct ptrace_registers *state);
/* Whether it may be leaving the kernel without a call: after a page fault, or into a signal handler. */
bool arch_may_be_in_fault(const struct ptrace_registers *state);
/* For such a thread, given the code at its pc: whether it is. */
bool arch_is_in_fault(const struct registers *registers, struct bytes code);
struct registers arch_registers(const struct ptrace_registers *state);
/* Only sp, pc and the call's arguments are known. */
struct registers arch_blocked_registers(const struct blocked_at *blocked);
/* 0 if it is not known. */
uint64_t arch_frame_pointer(const struct registers *registers);
/* Where the kernel saves a register in a signal's frame, counted from sp once the handler has returned. */
unsigned arch_signal_frame_offset(unsigned dwarf_number);
/* Looks in a copy of a signal stack for the kernel's frame of a signal that arrived on another stack. */
bool arch_find_interrupted_sp(const struct memory_copy *stack, uint64_t *sp);

/* The registers that a perf event is asked for. */
extern const uint64_t arch_perf_register_mask;
struct registers arch_perf_registers(const uint64_t *values);
/* For a thread that is in the kernel: whether a system call has taken it there. Unless STOPS_SHOW_CALLS,
 * that takes the CALL_CODE_BYTES before its pc. */
bool arch_entered_by_call(const struct registers *registers, struct bytes before);
/* If one has: which. Its number is UNKNOWN_SYSCALL where the kernel has overwritten that. */
struct syscall_entry arch_call_in_progress(const struct registers *registers);

/* The call that the thread is entering or returning from; its number is NO_SYSCALL if there is none. */
struct syscall_entry arch_returning_from(const struct ptrace_registers *state);
int64_t arch_result(const struct ptrace_registers *state);

/* At a call's entry: makes it another call. */
void arch_set_number(struct ptrace_registers *state, int64_t number);

/* These take the state of a thread that is returning from a call. Unless STOPS_SHOW_CALLS, a result can ask
 * for a restart only at the call's exit. */
void arch_set_result(struct ptrace_registers *state, int64_t result);
/* Also marks the call as over, so that the kernel does not restart it, and a later stop does not repair it.
 */
void arch_set_final_result(struct ptrace_registers *state, int64_t result);
void arch_set_arguments(struct ptrace_registers *state, const struct syscall_entry *call);
/* Makes the thread run `call` next, from the same instruction. At a call's entry, that call is skipped. */
void arch_set_next_call(struct ptrace_registers *state, const struct syscall_entry *call);
