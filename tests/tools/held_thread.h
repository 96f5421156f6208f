/* For drivers that walk a thread which they hold in a ptrace stop. */
#pragma once

#include "base/snapshot.h"
#include "target/live/live_target.h"
#include "target/live/memory.h"

#include <err.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { RED_ZONE_BYTES = 128 };

/* The threads that these drivers hold have touched what a walk reads. */
static inline size_t read_resident(struct target *target, pid_t pid, pid_t tid, uint64_t address,
                                   void *buffer, size_t size)
{
    (void)target;
    (void)pid;
    return buffer ? memory_read_blocking(tid, address, buffer, size) : size;
}

/* It lasts until the program ends. */
static inline struct target *held_target(void)
{
    static struct target *target;
    target = live_target_create();
    target->read_resident = read_resident;
    return target;
}

/* It holds until the next is taken. */
static inline struct snapshot take_snapshot(pid_t tid, unsigned char *buffer, size_t size)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        err(1, "cannot read the registers of %d", tid);
    static struct memory_copy stack;
    stack = (struct memory_copy){r.rsp - RED_ZONE_BYTES,
                                 memory_read_blocking(tid, r.rsp - RED_ZONE_BYTES, buffer, size), buffer};
    return (struct snapshot){
        .registers = {.pc = r.rip,
                      .sp = r.rsp,
                      .by_dwarf_number = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                                          r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                      .known = (1U << 17) - 1},
        .copies = &stack,
        .copy_count = 1};
}
