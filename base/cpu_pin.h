/* Keeps a thread and the worker that it waits for on one CPU. Waking a worker on another takes ten times as
 * long as switching to one on this. */
#pragma once

#include "base/scope.h"

#include <stdbool.h>
#include <sys/types.h>

/* A pin lasts until the calling thread's outermost scope ends, so one around many calls pins only once. A
 * scope without a pin costs no system call. */
struct cpu_pin_scope {
    bool is_outermost;
};

struct cpu_pin_scope cpu_pin_begin(void);
void cpu_pin_end(const struct cpu_pin_scope *scope);

/* Within a scope: pins the caller where it is, and gives that CPU. A worker that it then starts is there too.
 */
int cpu_pin_caller(void);
/* Within a scope: pins the caller, and that thread beside it. `*cpu` is where that was last put, or -1. */
void cpu_pin_worker(pid_t tid, int *cpu);
/* After cpu_pin_worker(), for a worker that takes long or is to end: lets both run anywhere again. */
void cpu_pin_release(pid_t tid, int *cpu);
