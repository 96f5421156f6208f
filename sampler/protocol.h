/* What the sampler is asked for, and what it reports. Processes, threads and modules have dense ids.
 * Only once MOST_ENDED_THREADS threads have ended are the ids of further ones reused, and so are those of
 * processes from MOST_ENDED_PROCESSES on. An endless run reuses all at once, but for that of its first
 * process. Times count from the start of the run; tick N lies in the N-th period. */
#pragma once

#include "sampler/perf_events/event_spec.h"
#include "target/thread.h"
#include "unwind/frame.h"

enum { MOST_ENDED_THREADS = 2000, MOST_ENDED_PROCESSES = 2000 };

struct sampler_config {
    const pid_t *pids; /* each has passed attach_check() */
    size_t pid_count;
    char *const *command; /* to launch, or NULL */
    bool command_stdout_to_stderr;
    struct target *core; /* to read instead of any process; or NULL */
    bool children, freeze;
    bool no_stop; /* perf events sample every running thread. The next two need that */
    bool kernel_frames;
    struct event_spec counters[MAX_COUNTERS];
    size_t counter_count;
    /* Sample every thread at once rather than within the first period, and close that tick with a
     * checkpoint as soon as it is complete. */
    bool prompt_first_tick;
    bool reports_at_once; /* the front acts on observations as they come */
    bool is_endless;      /* it may go on for days, so it keeps as little as it can */
    uint64_t keep_ns;     /* of such a run: how much of the past the front keeps */
    /* Processes that come to match this --name are added, and the run outlasts its targets. Or NULL. */
    const char *followed_name;
    uint64_t span_ns; /* a checkpoint comes at each multiple of this too; or 0 */
    unsigned rate_hz;
    uint64_t duration_ns; /* 0: until asked to stop, or the targets end */
};

/* How stops of running threads are made, best first. docs/architecture.md explains them. */
enum stop_mode { MODE_REALTIME, MODE_SHORT_SLICE, MODE_PINNED, MODE_REMOTE, MODE_FREEZE, MODE_NO_STOP };

enum activity {
    ACTIVITY_RUNNING,
    ACTIVITY_QUEUED, /* waiting for a CPU */
    ACTIVITY_BLOCKED,
    ACTIVITY_DISK, /* D state, which includes vfork and freezing */
    ACTIVITY_STOPPED,
    ACTIVITY_UNKNOWN, /* it has left its last place, and could not be sampled in its new one */
};

/* What a state letter of `stat` stands for. */
static inline enum activity activity_of(char state)
{
    switch (state) {
    case 'R':
        return ACTIVITY_RUNNING;
    case 'D':
        return ACTIVITY_DISK;
    case 'T':
    case 't':
        return ACTIVITY_STOPPED;
    default:
        return ACTIVITY_BLOCKED;
    }
}

static inline bool activity_lasts(enum activity activity)
{
    return activity == ACTIVITY_BLOCKED || activity == ACTIVITY_DISK || activity == ACTIVITY_STOPPED;
}

enum observation_source {
    SOURCE_PROC, /* the thread was not disturbed, or has not moved since its stop */
    SOURCE_STOP,
    /* A period of CPU time has passed. Its tick is the first after it, which may have other observations too.
     */
    SOURCE_PERF_CLOCK,
    SOURCE_COUNTER, /* it says nothing of time */
};

/* One thread at one tick. What is blocked or stopped stays so, unreported, until its next observation. */
struct observation {
    uint32_t thread;
    enum activity activity;
    enum observation_source source;
    uint64_t tick;
    uint32_t ticks; /* more than 1 where the thread stood here while its stop was under way */
    uint32_t
        skipped_ticks; /* left out before it; it counts for these too, or costly stacks would weigh less */
    uint64_t run_ns;   /* as in its account, where it was met running on a contended CPU; or 0 */
    /* For a running thread: a clock that advances only while it sleeps. 0 if unknown. */
    uint64_t asleep_ns;
    uint64_t sp; /* told only with a new stack */
    bool truncated;
    bool holds_gil;       /* Python's; told only with a new stack */
    bool same_stack;      /* as in this thread's previous observation */
    bool remote;          /* the stop came from another CPU, and so favours system calls */
    bool is_punctual;     /* it was asked for at the very tick: neither we nor the thread came later */
    bool in_fault;        /* in the kernel, but for no call: mostly for a page fault */
    bool misses_kernel;   /* its perf event samples only user code, and nothing else samples the rest */
    bool is_dying;        /* it has taken a fatal signal, and may be kept asleep while a core is written */
    bool has_lock_copies; /* they are the session's latest */
    struct counted_events counted; /* from SOURCE_COUNTER */
    struct syscall_entry call;     /* the one it is in; restart_syscall only where the original is unknown */
    struct sched_times times;      /* for a blocked thread: unchanged while it was read. All 0 if unknown */
};

enum { BEFORE_FUTEX = 56, AFTER_FUTEX = 48 };

/* The memory around a futex word, in which what could not be read is zero. */
struct lock_copy {
    uint64_t address;  /* of the word; 0 for no copy */
    uint64_t taken_ns; /* on the monotonic clock: some time after the tick */
    unsigned char bytes[BEFORE_FUTEX + AFTER_FUTEX];
};

/* The futex that a thread waits on, and the one that it has left. */
struct lock_copies {
    struct lock_copy awaited, left;
    bool still_waits; /* it had not been woken by the time of the copy */
};

/* A child that used the CPU while `children` was off. */
struct left_out_child {
    pid_t pid;
    char name[THREAD_NAME_SIZE];
    uint64_t cpu_ns;
};

/* Why some time went without stacks. */
enum gap {
    GAP_SYSCALL_FILE = 1,       /* blocked ones, whose `syscall` we may not read */
    GAP_CUT_THREAD = 2,         /* running ones, that no stop may meet in a call again */
    GAP_REMOTE_STOPS = 4,       /* what follows a system call, in threads that are stopped from another CPU */
    GAP_OFTEN_WOKEN = 8,        /* the moments after a waking, in threads that wake very often */
    GAP_ONLY_REMOTE_STOPS = 16, /* as GAP_REMOTE_STOPS, in those whose stacks no perf event could hold */
    GAP_JAVA_VERSION = 1 << 5,  /* the Java frames of a JVM that we cannot read */
    GAP_PYTHON_WITHOUT_STOP = 1 << 6, /* the Python frames of running ones that a perf event has sampled */
    GAP_PYTHON_VERSION = 1 << 7,      /* those of an interpreter whose layout we do not know */
    /* The rest is for a run without stops. */
    GAP_KERNEL_TIME = 1 << 8,   /* perf events may see only user code */
    GAP_LOCKED_MEMORY = 1 << 9, /* a thread got no ring, or too small a one */
    GAP_DESCRIPTORS = 1 << 10,  /* a thread got no event, or the counters no totals */
    GAP_EVENT_REMOVED =
        1 << 11, /* a thread has no event for another reason, as after the exec of a setuid program */
    GAP_KERNEL_STACK = 1 << 12, /* /proc/TID/stack may not be read */
};

/* Totals so far. A checkpoint comes twice a second, and at the end. */
struct checkpoint {
    uint64_t time_ns;
    uint64_t ticks, missed_ticks;
    uint64_t stops, pause_ns;
    uint64_t repaired_calls;
    uint64_t disturbed_calls;    /* that a stop changed, or may have, beyond repair */
    uint64_t unseen_children_ns; /* CPU time of descendants that came and went between two searches */
    uint64_t command_rest_ns;    /* at the end: what the launched command used after its last account */
    uint64_t lost_samples, throttlings;    /* of perf events */
    uint64_t counter_totals[MAX_COUNTERS]; /* at the end; also of threads that were never met. 0 if unknown */
    enum stop_mode mode;
    unsigned gaps; /* enum gap */
    bool slowed;   /* ticks were left out to spare the target */
    bool final;
};
