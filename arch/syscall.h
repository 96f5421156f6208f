/* System calls: their form, and those that only some processors have. */
#pragma once

#include "machine.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

enum { NO_SYSCALL = -1, UNKNOWN_SYSCALL = -2 };

/* Results that ask the kernel for a restart. A tracer sees them, and the program never does. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR = 513, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

/* EINTR, or a request for a restart. */
static inline bool call_was_interrupted(int64_t result)
{
    return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK);
}

/* Stands for a first argument that the result has overwritten. It is no address, and as an int it is -1. */
#define LOST_ARGUMENT UINT64_C(0x80ffffffffffffff)

struct syscall_entry {
    int64_t number; /* or NO_SYSCALL, or UNKNOWN_SYSCALL */
    uint64_t arguments[6];
};

static inline bool call_lacks_first_argument(const struct syscall_entry *call)
{
    return !STOPS_SHOW_CALLS && call->arguments[0] == LOST_ARGUMENT;
}

/* Where a blocked thread is: all that /proc/TID/syscall shows. */
struct blocked_at {
    struct syscall_entry call;
    uint64_t sp, pc;
};

/* A call that can block, and that newer processors lack: open(), select(), pause(). Code outside arch/ names
 * only the calls that every processor has. */
struct legacy_syscall {
    const char *name;
    /* The call that waits in the same way, or NO_SYSCALL. Where that takes a folder and a path, as openat()
     * does, this one begins with the path. */
    int64_t successor;
};

/* NULL for any other call. */
const struct legacy_syscall *arch_legacy_syscall(int64_t number);
/* Whether it is the call that C libraries make for pause(), on a processor that lacks that one. */
bool arch_stands_for_pause(const struct syscall_entry *call);

/* Whether every system call passes through the kernel function of this name, so that it says nothing. */
bool arch_is_kernel_entry_function(const char *function);
/* Whether the kernel frame below this function's was interrupted, and so has no return address for its pc. */
bool arch_is_kernel_interrupt_entry(const char *function);
