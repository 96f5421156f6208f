/* A tracer that gets it wrong on purpose, to prove that the canary notices.
 *
 *   careless_stop TID repeat    lets the thread make a few system calls, and runs the last one twice
 *   careless_stop TID abort     makes a call that the kernel would restart fail, or swallows a signal
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_RESTART_CODE = 512, LAST_RESTART_CODE = 516, SYSCALL_INSTRUCTION_SIZE = 2, MOST_STEPS = 16 };

static bool stopped(pid_t tid, struct user_regs_struct *registers)
{
    int status;
    return waitpid(tid, &status, __WALL) == tid && ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

static bool has_returned(const struct user_regs_struct *registers)
{
    return (long)registers->orig_rax >= 0 && (long)registers->rax != -ENOSYS;
}

static bool repeat_a_call(pid_t tid, struct user_regs_struct *registers)
{
    for (int steps = getpid() % MOST_STEPS; steps > 0 || !has_returned(registers); steps--)
        if (ptrace(PTRACE_SYSCALL, tid, 0, 0) || !stopped(tid, registers))
            return false;
    registers->rax = registers->orig_rax;
    registers->rip -= SYSCALL_INSTRUCTION_SIZE;
    return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

static bool abort_a_call_or_signal(pid_t tid, struct user_regs_struct *registers)
{
    long code = -(long)registers->rax;
    if (has_returned(registers) && code >= FIRST_RESTART_CODE && code <= LAST_RESTART_CODE) {
        registers->rax = -EINTR;
        return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
    }
    /* A signal that its tracer has seen and does not pass on is lost. If none comes, the alarm ends us. */
    ualarm(20000, 0);
    return ptrace(PTRACE_CONT, tid, 0, 0) == 0 && stopped(tid, registers);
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
