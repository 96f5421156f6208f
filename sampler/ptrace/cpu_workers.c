#include "sampler/ptrace/cpu_workers.h"

#include "base/memory.h"
#include "sampler/ptrace/stopper.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

struct cpu_workers *cpu_workers_create(struct sample_walker *walker, bool freeze, atomic_bool *ending)
{
    struct cpu_workers *workers = NEW(struct cpu_workers);
    *workers = (struct cpu_workers){
        .queue.lock = PTHREAD_MUTEX_INITIALIZER,
        .walker = walker,
        .freeze = freeze,
        .ending = ending,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .mode = -1,
    };
    sched_getaffinity(0, sizeof workers->allowed_cpus, &workers->allowed_cpus);
    return workers;
}

static struct stopper *stopper_for(struct cpu_workers *workers, int cpu)
{
    size_t index = (size_t)cpu + 1;
    pthread_mutex_lock(&workers->lock);
    while (workers->stopper_count <= index)
        *APPEND(workers->stoppers, workers->stopper_count) = NULL;
    if (!workers->stoppers[index])
        workers->stoppers[index] = stopper_start(workers, cpu);
    struct stopper *stopper = workers->stoppers[index];
    pthread_mutex_unlock(&workers->lock);
    return stopper;
}

void cpu_workers_assign(struct cpu_workers *workers, struct follow *follow)
{
    if (follow_is_realtime(follow))
        cpu_workers_note_mode(workers, MODE_REMOTE);
    stopper_adopt(stopper_for(workers, workers->freeze ? NO_CPU : follow_cpu(follow)), follow);
}

void cpu_workers_note_missed(struct cpu_workers *workers, uint64_t first_tick, uint64_t end_tick)
{
    if (first_tick >= end_tick)
        return;
    /* A tick that several stoppers miss counts once. */
    uint64_t counted = workers->missed_below;
    while (counted < end_tick && !atomic_compare_exchange_weak(&workers->missed_below, &counted, end_tick))
        continue;
    workers->missed_ticks += excess(end_tick, MAX(first_tick, counted));
}

void cpu_workers_note_mode(struct cpu_workers *workers, enum stop_mode mode)
{
    int worst = workers->mode;
    while (worst < (int)mode && !atomic_compare_exchange_weak(&workers->mode, &worst, (int)mode))
        continue;
}

void cpu_workers_note_exit(struct cpu_workers *workers)
{
    workers->running_count--;
    syscall(SYS_futex, &workers->running_count, FUTEX_WAKE_PRIVATE, 1);
}

void cpu_workers_wind_down(struct cpu_workers *workers, uint64_t deadline_ns)
{
    struct timespec deadline = ns_to_timespec(deadline_ns);
    pthread_mutex_lock(&workers->lock);
    for (size_t i = 0; i < workers->stopper_count; i++)
        if (workers->stoppers[i])
            stopper_wake(workers->stoppers[i]);
    pthread_mutex_unlock(&workers->lock);
    for (int running; (running = workers->running_count) > 0 && monotonic_ns() < deadline_ns;)
        syscall(SYS_futex, &workers->running_count, FUTEX_WAIT_BITSET_PRIVATE, running, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
}
