/* What the kernel knows of a thread, without a stop. */
#pragma once

#include "arch/syscall.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { THREAD_NAME_SIZE = 64, TITLE_SIZE = 256 };

/* From `schedstat`. A thread that was blocked and shows the same three values has not run. */
struct sched_times {
    uint64_t run_ns;     /* lags for a thread that is on a CPU */
    uint64_t queued_ns;  /* waiting for a CPU */
    uint64_t timeslices; /* how often it got one */
};

/* By how much a sum of user and system time from `stat` can fall short. */
#define STAT_ROUNDING_NS UINT64_C(20000000)

/* The kernel's PF_ flags. */
enum thread_flag {
    THREAD_RUNS_GUEST = 0x1,
    THREAD_EXITING = 0x4,
    THREAD_IO_WORKER = 0x10,
    THREAD_FORKED_WITHOUT_EXEC = 0x40,
    THREAD_DUMPS_CORE = 0x200,
    THREAD_KILLED = 0x400, /* it has taken a fatal signal */
    THREAD_USER_WORKER = 0x4000,
    THREAD_OF_KERNEL = 0x200000,
};

/* From `stat`. */
struct thread_stat {
    char name[THREAD_NAME_SIZE]; /* untrusted */
    char state;                  /* R, S, D, T, t, Z, ... */
    pid_t parent;
    unsigned flags; /* enum thread_flag */
    uint64_t minor_faults, major_faults, user_ns, system_ns;
    uint64_t reaped_ns;            /* the CPU time of the process's children that it has waited for */
    uint64_t start_ns;             /* since boot; tells a reused id from its former owner */
    uint64_t mapped_bytes;         /* of the process, reserved ones too */
    uint64_t code_start, code_end; /* of the program */
    int exit_signal, cpu, policy;
};

/* What the kernel has counted for a thread since the run began. */
struct thread_totals {
    uint64_t run_ns, queued_ns, user_ns, system_ns;
    uint64_t held_ns;   /* in our own stops */
    uint64_t paused_ns; /* held_ns, plus the part of queued_ns that our stops caused */
    bool queued_is_unknown;
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches;
};

enum { MAX_COUNTERS = 8 };

/* What one of a run's counters has counted in a thread since its previous sample. */
struct counted_events {
    uint32_t counter;
    bool follows_loss; /* samples in between were lost */
    uint64_t count;
};

enum { MAX_PID_NAMESPACE_DEPTH = 32 };
enum credential { ID_REAL, ID_EFFECTIVE, ID_SAVED, ID_FILE_SYSTEM, CREDENTIAL_COUNT };

/* From `status`. */
struct thread_status {
    char name[THREAD_NAME_SIZE]; /* untrusted */
    char state;
    pid_t pid, parent; /* of its process */
    pid_t tracer;      /* a thread, or 0 */
    unsigned thread_count;
    unsigned namespace_depth;                /* how many PID namespaces below ours it lives */
    pid_t tids[MAX_PID_NAMESPACE_DEPTH + 1]; /* its id in each, ours first; 0 beyond the depth */
    pid_t inner_pid;                         /* its process's id in the innermost */
    unsigned uids[CREDENTIAL_COUNT], gids[CREDENTIAL_COUNT];
    /* Signal n is bit n - 1. Pending ones include those sent to the whole process. */
    uint64_t pending_signals, blocked_signals, ignored_signals, caught_signals;
    uint64_t permitted_capabilities, effective_capabilities, bounding_capabilities;
    bool has_seccomp;
    uint64_t voluntary_switches, involuntary_switches;
};

enum call_answer {
    CALL_BLOCKED,
    CALL_NOT_BLOCKED, /* it runs, or is dead */
    CALL_HIDDEN,      /* the kernel does not tell us */
};

enum namespace_kind { NAMESPACE_PID, NAMESPACE_NETWORK, NAMESPACE_TIME };

static inline bool sched_times_equal(const struct sched_times *a, const struct sched_times *b)
{
    return a->run_ns == b->run_ns && a->queued_ns == b->queued_ns && a->timeslices == b->timeslices;
}

static inline bool state_is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

/* Whether the kernel itself works in this thread: for io_uring or vhost, running a guest, or dumping core. A
 * stop would cut that work short. */
static inline bool thread_belongs_to_kernel(const struct thread_stat *stat)
{
    return stat->flags & (THREAD_RUNS_GUEST | THREAD_IO_WORKER | THREAD_DUMPS_CORE | THREAD_USER_WORKER);
}
