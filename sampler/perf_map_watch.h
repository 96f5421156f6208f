/* Tells what a process's perf map was like at each sample. A JIT reuses addresses, and its map has no times.
 * The file is never read here. */
#pragma once

#include "base/snapshot.h"
#include "symbols/map_stamp.h"
#include "target/process.h"

#include <stdatomic.h>

struct map_reading {
    uint64_t start_ns, end_ns; /* it was taken in between, by the monotonic clock */
    struct map_state state;
};

struct perf_map_watch {
    atomic_int fd;                  /* only of a file whose status can be had without waiting; or -1 */
    struct map_reading readings[8]; /* the latest, in a ring */
    size_t reading_count;
    uint64_t program_start_ns, last_sample_ns; /* by the clock of file timestamps */
    struct map_stamp stamp;                    /* of the last sample in generated code */
    struct map_state last_walked;              /* the state at the last sample of any kind */
    bool knows_program;
};

/* Takes a first reading, so that even a dump's one sample has the exact state. `start_ns` is the process's,
 * since boot. */
void perf_map_watch_init(struct perf_map_watch *watch, struct target_process *process, uint64_t start_ns);
void perf_map_watch_clear(struct perf_map_watch *watch);

/* The map's state now, or all zero. Any thread may ask, and it never waits. While a thread is held, the code
 * on its stack cannot be replaced, so this state is exact for it. */
struct map_state perf_map_watch_peek(const struct perf_map_watch *watch);

/* Before each walk: whether the map has changed since the last one's sample. `peeked` is
 * from when this sample was taken, or all zero. */
bool perf_map_watch_has_changed(struct perf_map_watch *watch, struct map_state peeked);
/* After each walk. */
void perf_map_watch_note_walk(struct perf_map_watch *watch, const struct snapshot *snapshot,
                              uint32_t exec_count);
/* For a sample in generated code. Sets `stamp`, and tells
 * whether that has changed. */
bool perf_map_watch_update(struct perf_map_watch *watch, struct target_process *process,
                           const struct snapshot *snapshot, struct map_state peeked);
