#include "base/cpu_pin.h"

#include <sched.h>

static _Thread_local struct {
    bool is_in_scope;
    bool is_pinned;  /* by us, to `cpu` */
    bool has_chosen; /* it has only one CPU anyway, which no thread of ours takes back */
    int cpu;
    cpu_set_t allowed;
} caller;

static bool pin(pid_t tid, int cpu)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    return sched_setaffinity(tid, sizeof cpus, &cpus) == 0;
}

static void unpin_caller(void)
{
    if (caller.is_pinned)
        sched_setaffinity(0, sizeof caller.allowed, &caller.allowed);
    caller.is_pinned = false;
}

struct cpu_pin_scope cpu_pin_begin(void)
{
    struct cpu_pin_scope scope = {.is_outermost = !caller.is_in_scope};
    caller.is_in_scope = true;
    return scope;
}

void cpu_pin_end(const struct cpu_pin_scope *scope)
{
    if (!scope->is_outermost)
        return;
    unpin_caller();
    caller.is_in_scope = false;
}

int cpu_pin_caller(void)
{
    if (caller.is_pinned)
        return caller.cpu;
    caller.cpu = sched_getcpu();
    if (!caller.has_chosen && sched_getaffinity(0, sizeof caller.allowed, &caller.allowed) == 0) {
        caller.has_chosen = CPU_COUNT(&caller.allowed) == 1;
        caller.is_pinned = !caller.has_chosen && pin(0, caller.cpu);
    }
    return caller.cpu;
}

void cpu_pin_worker(pid_t tid, int *cpu)
{
    int here = cpu_pin_caller();
    /* A thread that has only just been started may not have told its id, and 0 would mean the caller. */
    if (*cpu != here && tid)
        pin(tid, here);
    *cpu = here;
}

void cpu_pin_release(pid_t tid, int *cpu)
{
    if (*cpu >= 0 && !caller.has_chosen)
        sched_setaffinity(tid, sizeof caller.allowed, &caller.allowed);
    *cpu = -1;
    unpin_caller();
}
