#include "sampler/perf_events/ring_size.h"

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "target/live/proc.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

/* How late a worker may be on a busy machine: some timeslices. */
#define LATE_READING_NS (30 * NS_PER_MS)

enum { MOST_MEMORY = 64 << 20, LARGEST_RING = 2 << 20, FEWEST_SAMPLES = 3, SHARES_OF_WHAT_IS_LEFT = 8 };
enum { MOST_IDLE_RINGS = 64 };

size_t ring_memory_allowance(void)
{
    struct thread_status ours;
    struct rlimit limit;
    proc_status(getpid(), getpid(), &ours);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (ours.effective_capabilities >> CAP_IPC_LOCK & 1 || limit.rlim_cur >= MOST_MEMORY)
        return MOST_MEMORY;
    long for_perf = proc_kernel_setting("perf_event_mlock_kb") * 1024 * sysconf(_SC_NPROCESSORS_ONLN);
    return MIN(limit.rlim_cur + (size_t)for_perf, MOST_MEMORY);
}

size_t perf_copy_bytes_for(size_t needed_bytes)
{
    size_t bytes = SMALLEST_PERF_COPY;
    while (bytes < 2 * needed_bytes)
        bytes *= 2;
    return MIN(bytes, LARGEST_PERF_COPY);
}

size_t ring_bytes_wanted(const struct sampler_config *config, size_t copy_bytes)
{
    /* Two ticks can lie up to two periods apart. */
    uint64_t unread_ns = 2 * NS_PER_S / config->rate_hz + LATE_READING_NS;
    size_t samples = FEWEST_SAMPLES + fraction(event_ring_rate_hz(config), unread_ns, NS_PER_S);
    return MIN(event_ring_bytes(copy_bytes, samples), LARGEST_RING);
}

size_t ring_bytes_needed(size_t copy_bytes)
{
    return event_ring_bytes(copy_bytes, FEWEST_SAMPLES);
}

size_t ring_bytes_fair(size_t wanted_bytes, size_t left_bytes)
{
    while (wanted_bytes > left_bytes / SHARES_OF_WHAT_IS_LEFT)
        wanted_bytes /= 2;
    return wanted_bytes;
}

size_t ring_count_for_idle_threads(const struct sampler_config *config)
{
    /* They get half of the memory, and an eighth of the descriptors. */
    size_t allowance = ring_memory_allowance();
    size_t each = ring_bytes_fair(ring_bytes_wanted(config, LARGEST_PERF_COPY), allowance);
    size_t by_memory = allowance / 2 / MAX(each, ring_bytes_needed(SMALLEST_PERF_COPY));
    size_t by_descriptors = (size_t)descriptor_limit() / 8 / (FIRST_COUNTER + config->counter_count);
    return MIN(MIN(by_memory, by_descriptors), MOST_IDLE_RINGS);
}
