#include "runtime/go/wait_times.h"

#include "base/clock.h"
#include "base/memory.h"

enum { KEPT_PAUSES = 256 };
/* From a collection's stamp to its end. */
#define LONGEST_PAUSE_NS NS_PER_S

/* The part of runtime.memstats that mirrors the public MemStats. Its times are those of the real-time clock.
 */
struct pause_statistics {
    uint64_t last_end, total_ns;
    uint64_t lengths_ns[KEPT_PAUSES], ends[KEPT_PAUSES];
    uint32_t count, forced_count;
};

static bool read_statistics(const struct go_process *process, uint64_t address,
                            struct pause_statistics *pauses)
{
    return go_read_static(process, address, pauses, sizeof *pauses) && pauses->count > 0 &&
           pauses->forced_count <= pauses->count && pauses->last_end > UINT32_MAX &&
           pauses->ends[(pauses->count - 1) % KEPT_PAUSES] == pauses->last_end &&
           pauses->lengths_ns[(pauses->count - 1) % KEPT_PAUSES] <= pauses->total_ns;
}

/* gcMarkTermination writes into `ends`, and so refers to it. */
static bool find_statistics(const struct go_process *process, struct pause_statistics *pauses)
{
    struct go_references references = go_references_of(process, "runtime.gcMarkTermination");
    for (size_t i = 0; i < references.count; i++)
        if (read_statistics(process, references.addresses[i] - offsetof(struct pause_statistics, ends),
                            pauses))
            return true;
    return false;
}

static bool has_our_clock(const struct go_process *process)
{
    struct target *target = process->target;
    return !target->core && target->namespace_of(target, process->tid, NAMESPACE_TIME) ==
                                target->namespace_of(target, getpid(), NAMESPACE_TIME);
}

void go_collections_read(const struct go_process *process, struct go_collections *collections)
{
    /* The switch that iter.Pull makes leaves an old stamp on a goroutine that has run. */
    uint64_t unused;
    collections->are_stamps_true =
        has_our_clock(process) && !symbols_function_address(process->symbols, "runtime.coroswitch", &unused);
    struct pause_statistics pauses;
    if (!collections->are_stamps_true || !find_statistics(process, &pauses))
        return;
    /* In this order, a delay makes the ends seem earlier, so that a later collection is taken. */
    uint64_t now_ns = monotonic_ns(), real_now_ns = clock_ns(CLOCK_REALTIME);
    for (uint64_t i = excess(pauses.count, KEPT_PAUSES); i < pauses.count; i++) {
        uint64_t age_ns = real_now_ns - pauses.ends[i % KEPT_PAUSES];
        if (age_ns < now_ns)
            *APPEND(collections->recent_ends, collections->recent_count) = now_ns - age_ns;
    }
}

/* The statistics have the stamp's own collection too, a moment after the stamp, unless it is older than all
 * of them. Where it is missing, the real-time clock has been set since, and their times are of no use. */
static uint64_t next_recent_end(const struct go_collections *collections, uint64_t stamp)
{
    const uint64_t *ends = collections->recent_ends;
    size_t own = COUNT_LEADING(i, collections->recent_count, ends[i] < stamp);
    bool is_forgotten = own == 0 && collections->recent_count == KEPT_PAUSES;
    return own + 1 < collections->recent_count && (is_forgotten || ends[own] - stamp < LONGEST_PAUSE_NS)
               ? ends[own + 1]
               : UINT64_MAX;
}

uint64_t go_waiting_by_ns(const struct go_collections *collections, uint64_t stamp)
{
    if (!stamp || !collections->are_stamps_true)
        return UINT64_MAX;
    const uint64_t *stamps = collections->stamps;
    size_t later = COUNT_LEADING(i, collections->stamp_count, stamps[i] <= stamp);
    return MIN(later < collections->stamp_count ? stamps[later] : UINT64_MAX,
               next_recent_end(collections, stamp));
}

void go_collections_clear(struct go_collections *collections)
{
    free(collections->recent_ends);
    free(collections->stamps);
}
