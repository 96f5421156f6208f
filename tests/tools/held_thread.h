/* For drivers that walk a thread which they hold in a ptrace stop. */
#pragma once

#include "arch/registers.h"
#include "target/live/live_target.h"
#include "target/live/memory.h"

#include <err.h>
#include <sys/ptrace.h>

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
    static struct target *volatile target; /* so that the leak check finds it */
    target = live_target_create();
    target->read_resident = read_resident;
    return target;
}

/* Valid until the next is taken. */
static inline struct snapshot take_snapshot(pid_t tid, unsigned char *buffer, size_t size)
{
    struct ptrace_registers state;
    if (!arch_read(tid, &state))
        err(1, "cannot read the registers of %d", tid);
    struct registers registers = arch_registers(&state);
    uint64_t start = registers.sp - arch_red_zone;
    static struct memory_copy stack;
    stack = (struct memory_copy){start, memory_read_blocking(tid, start, buffer, size), buffer};
    return (struct snapshot){.registers = registers, .copies = &stack, .copy_count = 1};
}
