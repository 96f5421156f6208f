/* The totals that sum up a selection. */
#pragma once

#include "aggregate/selection.h"

struct summary {
    uint32_t process_count, thread_count, idle_thread_count; /* of those with time in the selection */
    uint32_t first_process;                                  /* or NO_ID */
    bool merges_processes; /* a row of brief processes counts as one, and unseen children as none */
    /* These add up to the wall time. A running thread's time off the CPU is in STATE_RUNNABLE. */
    uint64_t user_ns, system_ns, wait_ns[STATE_COUNT];
    bool is_split_known; /* or else user_ns and system_ns are right only as a sum */
    uint64_t spin_ns;    /* the part of the CPU time that went in spin locks and other busy waits */
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches; /* over the whole run */
    uint64_t unmet_cpu_ns; /* of threads and children that no tick met, which those four leave out */
};

struct summary summary_of(const struct selection *selection);

/* Over the whole run, before any filter. */
struct stack_quality {
    uint64_t samples;
    struct weight with_stack; /* all but "[unsampled]" */
    struct weight truncated;
};

struct stack_quality stack_quality_of(const struct profile *profile);

/* "realtime", "short-slice", "pinned", "remote" or "freeze". */
const char *run_mode_name(const struct run *run);
