/* What a process's perf map was like at a sample. The sampler notes it, and the names of that time follow
 * from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Inside the process's root, with its id in its own namespace. */
#define PERF_MAP_PATH "/tmp/perf-%d.map"

/* All zero where there is no file. */
struct map_state {
    uint64_t modified_ns, size;
};

/* Has no padding, so that it can be compared whole. */
struct map_stamp {
    struct map_state before, after; /* the sample lies between these; they are usually equal */
    struct map_state stale;         /* what an earlier process or program had written */
    uint32_t program;               /* the number of execs that were seen */
    uint32_t is_forked;             /* and has not called exec, so it has code that its parent generated */
};

/* No file is ever in this state. */
#define UNKNOWN_MAP_STATE ((struct map_state){UINT64_MAX, UINT64_MAX})
#define UNKNOWN_MAP_STAMP ((struct map_stamp){.before = UNKNOWN_MAP_STATE, .after = UNKNOWN_MAP_STATE})

static inline bool map_state_equal(struct map_state a, struct map_state b)
{
    return a.modified_ns == b.modified_ns && a.size == b.size;
}
