/* A tracer that gets it wrong on purpose, to prove that the canary notices.
 *
 *   careless_stop TID repeat    lets the thread make a few system calls, and runs the last one twice
 *   careless_stop TID abort     makes a call that the kernel would restart fail, or swallows a signal
 */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_RESTART_CODE = 512, LAST_RESTART_CODE = 516, MOST_STEPS = 16 };

static bool transfer(int request, pid_t tid, struct user_regs_struct *registers)
{
    return ptrace(request, tid, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

static bool stopped(pid_t tid, struct user_regs_struct *registers)
{
    int status;
    return waitpid(tid, &status, __WALL) == tid && transfer(PTRACE_GETREGSET, tid, registers);
}

#ifdef __aarch64__
enum { INSTRUCTION_SIZE = 4, SVC = 0xd4000001, BRK = 0xd4200000 };

/* Only a call's entry and exit show it, and x7 tells them apart. */
static bool has_returned(pid_t tid, const struct user_regs_struct *registers)
{
    int number = -1;
    ptrace(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number});
    return number >= 0 && registers->regs[7] == 1;
}

static void rewind_call(struct user_regs_struct *registers, const struct user_regs_struct *entry)
{
    registers->regs[0] = entry->regs[0];
    registers->pc -= INSTRUCTION_SIZE;
}

/* The kernel has rewound a call that it will restart. */
static bool fail_restart(pid_t tid, struct user_regs_struct *registers)
{
    if ((unsigned)ptrace(PTRACE_PEEKTEXT, tid, registers->pc, 0) != SVC)
        return false;
    registers->regs[0] = -EINTR;
    registers->pc += INSTRUCTION_SIZE;
    return true;
}
#else
enum { SYSCALL_INSTRUCTION_SIZE = 2 };

static bool has_returned(pid_t tid, const struct user_regs_struct *registers)
{
    (void)tid;
    return (long)registers->orig_rax >= 0 && (long)registers->rax != -ENOSYS;
}

static void rewind_call(struct user_regs_struct *registers, const struct user_regs_struct *entry)
{
    (void)entry;
    registers->rax = registers->orig_rax;
    registers->rip -= SYSCALL_INSTRUCTION_SIZE;
}

static bool fail_restart(pid_t tid, struct user_regs_struct *registers)
{
    long code = -(long)registers->rax;
    if (!has_returned(tid, registers) || code < FIRST_RESTART_CODE || code > LAST_RESTART_CODE)
        return false;
    registers->rax = -EINTR;
    return true;
}
#endif

static bool repeat_a_call(pid_t tid, struct user_regs_struct *registers)
{
    struct user_regs_struct entry = *registers;
    for (int steps = getpid() % MOST_STEPS; steps > 0 || !has_returned(tid, registers); steps--) {
        entry = *registers;
        if (ptrace(PTRACE_SYSCALL, tid, 0, 0) || !stopped(tid, registers))
            return false;
    }
    rewind_call(registers, &entry);
    return transfer(PTRACE_SETREGSET, tid, registers);
}

static bool abort_a_call_or_signal(pid_t tid, struct user_regs_struct *registers)
{
    if (fail_restart(tid, registers))
        return transfer(PTRACE_SETREGSET, tid, registers);
    /* A signal that its tracer has seen and does not pass on is lost. If none comes, the alarm ends us. */
    ualarm(20000, 0);
    if (ptrace(PTRACE_CONT, tid, 0, 0) || !stopped(tid, registers))
        return false;
#ifdef __aarch64__
    /* A breakpoint would only be met again. */
    if ((unsigned)ptrace(PTRACE_PEEKTEXT, tid, registers->pc, 0) == BRK)
        registers->pc += INSTRUCTION_SIZE;
#endif
    return transfer(PTRACE_SETREGSET, tid, registers);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("usage: careless_stop TID repeat|abort\n", stderr), 2;
    pid_t tid = atoi(argv[1]);
    struct user_regs_struct registers;
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) || ptrace(PTRACE_INTERRUPT, tid, 0, 0) || !stopped(tid, &registers))
        return perror("careless_stop"), 1;
    return !(strcmp(argv[2], "repeat") == 0 ? repeat_a_call : abort_a_call_or_signal)(tid, &registers);
}
