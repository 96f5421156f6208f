/* The sampler's record of the processes and threads that it samples.
 *
 * An idle thread is the main loop's alone. An active one has run lately, and the sample source has it too.
 * The source's own threads touch only `source_data`, `hints`, the atomic fields and what never changes. */
#pragma once

#include "attach/stop_history.h"
#include "sampler/library_check.h"
#include "sampler/perf_map_watch.h"
#include "sampler/protocol.h"
#include "sampler/python/state.h"
#include "sampler/stack_copy_size.h"
#include "sampler/title_watch.h"
#include "target/live/thread_files.h"

#include <stdatomic.h>
#include <time.h>

/* What earlier walks say about how to take this thread's next snapshot. */
struct snapshot_hints {
    struct stack_extent extent;
    atomic_bool was_whole;             /* the last walk reached the root, so `extent` is exact */
    _Atomic uint64_t maps_until_ns;    /* it runs in short-lived libraries, so snapshots include the maps */
    _Atomic uint64_t no_maps_until_ns; /* there were too many of them for that */
    atomic_int held_walks;             /* still to be made during the stop, since a walk left its copy */
    atomic_int blocked_stops;      /* still to be tried, since a blocked thread's registers were not enough */
    atomic_bool outgrew_perf_copy; /* a walk needed more than its perf event copies, which could be more */
    /* Counts down the walks of a perf event's copy since one needed more, which a stop would give. */
    atomic_int left_perf_copy;
    atomic_bool retake;     /* the last snapshot gave no stack */
    int retries;            /* what those counts are next set to */
    atomic_bool needs_stop; /* some of its frames are on the heap, which a perf event does not copy */
    struct python_hints python;
};

/* The kernel's counters for a thread, and what of them belongs to the run. */
struct thread_counters {
    struct sched_times times;
    struct thread_stat stat;
    uint64_t seen_ns; /* when it was last known to live */
    uint64_t timeslices, preemptions, preemptions_read, our_timeslices, running_stops;
    /* Its own context switches, and the involuntary ones among them, as of the last reading of `status`. */
    uint64_t known_switches, known_involuntary;
    struct thread_totals account;
    bool is_born_in_run, counts_preemptions, unsent;
};

/* What Python or a virtual machine calls a thread. */
struct runtime_name {
    char text[THREAD_NAME_SIZE]; /* or "" */
    uint64_t due_ns, pause_ns;   /* of the next reading */
};

struct sampled_thread {
    uint32_t id;
    struct sampled_process *process;
    struct thread_files files;
    uint64_t found_ns;
    char announced_name[THREAD_NAME_SIZE];
    struct runtime_name runtime_name;
    uint64_t awaited_futex; /* for lock_copies.c */
    struct thread_counters counters;
    struct snapshot_hints hints;
    struct stop_history history; /* while it is idle */
    void *source_data;           /* the sample source's */
    bool is_active;
    bool stays_active;       /* also while it is blocked, so that its perf events are there when it wakes */
    atomic_bool has_seccomp; /* as of the last reading of its counters */
    bool stack_known;        /* the front has its last stack: that sample was not dropped */
    bool is_observed;        /* at least once, with its stack */
};

/* Tells from a process's CPU clock whether any idle thread has run. */
struct idle_scan {
    int64_t explained_ns; /* the run time read from its threads, living or not */
    int64_t floor_ns;     /* what the clock is known to show beyond that: time of dead threads */
    int64_t sought_ns;    /* what the sweep under way has not yet found of the difference */
    pid_t next_tid;       /* where that sweep goes on, or 0 */
    bool guided;          /* by the clock */
    unsigned quiet_passes, passes_to_skip; /* since an idle thread last ran; until the clock is read again */
};

/* For virtual_machines.c. */
struct vm_library {
    uint64_t address; /* of its code; 0 if the process has none */
    unsigned runtime; /* its row */
    uint32_t exec_count;
    uint64_t listed_ns;        /* of the mappings that were searched */
    uint64_t due_ns, pause_ns; /* of the next try to read it */
    bool has_run;              /* a walk has met generated code */
};

struct sampled_process {
    uint32_t id;
    pid_t pid;
    uint64_t start_ns; /* as in `stat` */
    uint64_t found_ns;
    uint64_t joined_ns; /* since boot: when it was found, if its past does not belong to the run; or 0 */
    char announced_name[THREAD_NAME_SIZE];
    struct title_watch title;
    struct address_space *space;
    struct known_libraries libraries;
    struct perf_map_watch perf_map; /* set up with `space` */
    struct python_process python;
    struct vm_library vm;
    struct sampled_thread **threads; /* by tid */
    size_t thread_count;
    struct sampled_thread **active;
    size_t active_count;
    atomic_bool has_several_active; /* for CPU workers */
    atomic_bool has_sanitizer;      /* which will trace its threads at its exit, to look for leaks */
    size_t listed_count;            /* of tasks at the last listing, a dead main thread too */
    bool must_list, leader_seen, has_clock, cpu_unsent;
    bool lacks_command_line; /* the last read of it timed out */
    uint64_t list_after_ns;
    uint64_t short_life_ns; /* when a short-lived thread of its last ended, or 0 */
    clockid_t clock;
    uint64_t clock_start_ns, cpu_ns;
    uint64_t user_start_ns, system_start_ns, user_ns, system_ns; /* likewise, from `stat` */
    uint64_t
        threads_cpu_ns; /* the sum of its threads' accounts, which can be newer than the last clock reading */
    uint64_t updated_cpu_ns; /* that, at the last thread_table_update() */
    struct idle_scan idle_scan;
    /* For unseen_children.c. */
    uint64_t reaped_ns;
    uint64_t reaped_start_ns; /* left out of that, in a process from before the run that was added late */
    bool has_other_parent;    /* one that is not sampled, so that its time leaves our sight at its end */
};
