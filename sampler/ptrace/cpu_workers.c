#include "sampler/ptrace/cpu_workers.h"

#include "base/memory.h"
#include "sampler/ptrace/stopper.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

struct crew *crew_create(struct walker *walker, bool freeze, atomic_bool *ending)
{
    struct crew *crew = NEW(struct crew);
    *crew = (struct crew){
        .dispatches.lock = PTHREAD_MUTEX_INITIALIZER,
        .walker = walker,
        .freeze = freeze,
        .ending = ending,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .mode = -1,
    };
    sched_getaffinity(0, sizeof crew->allowed_cpus, &crew->allowed_cpus);
    return crew;
}

static struct stopper *stopper_for(struct crew *crew, int cpu)
{
    size_t index = (size_t)cpu + 1;
    pthread_mutex_lock(&crew->lock);
    while (crew->stopper_count <= index)
        *APPEND(crew->stoppers, crew->stopper_count) = NULL;
    if (!crew->stoppers[index])
        crew->stoppers[index] = stopper_start(crew, cpu);
    struct stopper *stopper = crew->stoppers[index];
    pthread_mutex_unlock(&crew->lock);
    return stopper;
}

void crew_assign(struct crew *crew, struct follow *follow)
{
    if (follow_is_realtime(follow))
        crew_note_mode(crew, MODE_REMOTE);
    stopper_adopt(stopper_for(crew, crew->freeze ? NO_CPU : follow_cpu(follow)), follow);
}

void crew_note_missed(struct crew *crew, uint64_t first_tick, uint64_t end_tick)
{
    if (first_tick >= end_tick)
        return;
    /* A tick that several stoppers miss counts once. */
    uint64_t counted = crew->missed_below;
    while (counted < end_tick && !atomic_compare_exchange_weak(&crew->missed_below, &counted, end_tick))
        continue;
    crew->missed_ticks += excess(end_tick, MAX(first_tick, counted));
}

void crew_note_mode(struct crew *crew, enum stop_mode mode)
{
    int worst = crew->mode;
    while (worst < (int)mode && !atomic_compare_exchange_weak(&crew->mode, &worst, (int)mode))
        continue;
}

void crew_note_exit(struct crew *crew)
{
    crew->running_count--;
    syscall(SYS_futex, &crew->running_count, FUTEX_WAKE_PRIVATE, 1);
}

void crew_wind_down(struct crew *crew, uint64_t deadline_ns)
{
    struct timespec deadline = ns_to_timespec(deadline_ns);
    pthread_mutex_lock(&crew->lock);
    for (size_t i = 0; i < crew->stopper_count; i++)
        if (crew->stoppers[i])
            stopper_wake(crew->stoppers[i]);
    pthread_mutex_unlock(&crew->lock);
    for (int running; (running = crew->running_count) > 0 && monotonic_ns() < deadline_ns;)
        syscall(SYS_futex, &crew->running_count, FUTEX_WAIT_BITSET_PRIVATE, running, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
}
