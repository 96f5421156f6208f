/* For drivers that walk a thread which they hold in a ptrace stop. */
#pragma once

#include "attach/memory.h"
#include "base/snapshot.h"

#include <err.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { RED_ZONE_BYTES = 128 };

static inline struct snapshot take_snapshot(pid_t tid, unsigned char *buffer, size_t size)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        err(1, "cannot read the registers of %d", tid);
    return (struct snapshot){
        .registers = {.pc = r.rip,
                      .sp = r.rsp,
                      .by_dwarf_number = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                                          r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                      .known = (1U << 17) - 1},
        .stack_address = r.rsp - RED_ZONE_BYTES,
        .stack_size = memory_read(tid, r.rsp - RED_ZONE_BYTES, buffer, size),
        .stack = buffer};
}
