#include "sampler/priority.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel allows no less. */
#define SHORTEST_SLICE_NS (100 * NS_PER_US)

/* The kernel's struct sched_attr, whose header clashes with <sched.h>. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
};

static bool read_scheduling(struct scheduling *scheduling)
{
    return syscall(SYS_sched_getattr, 0, scheduling, sizeof *scheduling, 0) == 0;
}

static bool shorten_slice(uint32_t policy)
{
    struct scheduling scheduling;
    if (!read_scheduling(&scheduling) ||
        (scheduling.policy != SCHED_OTHER && scheduling.policy != SCHED_BATCH))
        return false;
    scheduling.policy = policy;
    scheduling.runtime_ns = SHORTEST_SLICE_NS;
    /* Kernels before 6.12 accept the request and ignore it. */
    return syscall(SYS_sched_setattr, 0, &scheduling, 0) == 0 && read_scheduling(&scheduling) &&
           scheduling.runtime_ns == SHORTEST_SLICE_NS;
}

void priority_give_way(void)
{
    shorten_slice(SCHED_BATCH);
}

void priority_be_prompt(void)
{
    shorten_slice(SCHED_OTHER);
}

enum stop_mode priority_raise(void)
{
    struct sched_param lowest = {.sched_priority = sched_get_priority_min(SCHED_FIFO)};
    if (sched_setscheduler(0, SCHED_FIFO, &lowest) == 0)
        return MODE_REALTIME;
    return shorten_slice(SCHED_OTHER) ? MODE_SHORT_SLICE : MODE_PINNED;
}

bool priority_pin(int cpu)
{
    cpu_set_t *cpus = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, cpus);
    CPU_SET_S(cpu, size, cpus);
    bool pinned = sched_setaffinity(0, size, cpus) == 0;
    CPU_FREE(cpus);
    return pinned;
}

enum stop_mode priority_probe(void)
{
    return priority_pin(sched_getcpu()) ? priority_raise() : MODE_REMOTE;
}
