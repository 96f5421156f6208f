/* What a stopper remembers of an active thread from one tick to the next. */
#pragma once

#include "attach/tracer.h"
#include "sampler/ptrace/remote_fallback.h"
#include "sampler/sample_queue.h"

enum whereabouts {
    WHEREABOUTS_UNKNOWN,
    WHEREABOUTS_RESTING,  /* blocked at its last stack, for as long as `times` stay the same */
    WHEREABOUTS_RELEASED, /* at its last stack until it gets its next turn on a CPU */
};

/* A stop that has been asked for. */
struct stop_request {
    uint64_t tick, last_tick; /* the thread stands still from one to the other */
    uint64_t woke_ns;         /* when the stopper took the CPU */
    struct sched_times times;
    bool blocked;
    uint64_t rested_ns, rested_at_run_ns; /* if it was resting at the last look: how long, at what run time */
    bool overtaken;                       /* the thread has been seen blocked since */
};

struct follow {
    struct tracee tracee;
    struct sampled_thread *thread;
    struct thread_files files;
    struct thread_stat stat;
    struct sched_times times;
    enum whereabouts whereabouts;
    bool may_have_slept;             /* since its last stop */
    struct sched_times asleep_times; /* as of then */
    uint64_t asleep_ns;              /* when it was first seen with those */
    struct blocked_at place;         /* of the last snapshot */
    bool standing;                   /* the front takes the last observation to hold still */
    bool restarting;                 /* released into the wait that our stop broke */
    bool has_woken;                  /* from a wait that we saw */
    bool gone;
    struct detour detour;
    struct stop_request request;
    int64_t usual_lead_ns;    /* from its preemption to our waking */
    struct raw_sample *draft; /* while it is held */
    uint64_t next_tick, forwarded_tick;
    uint64_t moved_ns, released_ns;
    uint64_t resuming_ns; /* what it took to get a CPU back after our last stop, until that is reported */
    uint64_t blocked_ns;  /* when it was last seen blocked */
    bool is_foreign;      /* it has turned into a 32-bit program, whose calls we cannot repair */

    uint64_t sampled_ns; /* when it was last stopped or followed, or its perf event had a sample */

    /* For contention.c. */
    struct sched_times probed_times;
    bool is_from_start;
    bool was_probed; /* and so preempted once more, which is yet to be reported */
    bool has_queued; /* for a CPU, lately */

    /* For cut_thread.c. */
    uint64_t followed_ns, stopper_queued_ns, reviewed_call_stops, reported_call_stops;
};

/* One stopper at one tick. */
struct round {
    struct tracer *tracer;
    struct sample_queue *queue;
    struct sample_walker *walker;
    atomic_uint *gaps;
    int cpu;               /* that it is pinned to, or NO_CPU */
    bool takes_any_thread; /* it cannot be pinned, or it freezes them all */
    bool preempts;         /* it has a real-time priority */
    bool freeze;
    bool in_place;  /* all running threads are held, and there is time to walk them */
    bool is_prompt; /* every thread's stack is wanted at once */
    bool probed;    /* see contention.h */
    bool late;      /* something else kept the CPU when our timer fired */
    uint64_t tick, woke_ns;
    uint64_t skipped_ticks; /* just before this one, to spare the target */
    uint64_t changes;       /* counts stops asked for and snapshots taken */
};

enum { NO_CPU = -1 };

/* For this long after it moved, we also check whether a resting thread has been woken and waits for a CPU. */
#define LIVELY_NS (100 * NS_PER_MS)
/* A longer wait for a CPU around a stop is other threads' doing, not ours. */
#define LONGEST_SWITCH_NS UINT64_C(100000)

/* What a stop at a call's entry or exit costs a followed thread, with its stopper on another virtual CPU. */
#define CALL_STOP_NS UINT64_C(20000)

struct follow *follow_create(struct sampled_thread *thread, uint64_t first_tick);
void follow_destroy(struct follow *follow);

bool follow_is_realtime(const struct follow *follow);
/* The CPU from which the thread should be stopped, or NO_CPU. */
int follow_cpu(const struct follow *follow);

/* Whether this stopper, by waking, pushes the thread off its CPU. */
bool follow_is_local(const struct follow *follow, const struct round *round);

/* Whether the thread stands where its last snapshot was taken. */
bool follow_is_at(const struct follow *follow, const struct blocked_at *place);
/* Puts the call that our own stop interrupted in the place of restart_syscall. */
void follow_recall_call(const struct follow *follow, struct blocked_at *place);

/* A sample about the thread at this tick, without a stack so far. */
struct raw_sample *follow_dispatch(const struct follow *follow, const struct round *round,
                                   enum activity activity);
/* Hands a sample over to the main loop. */
void follow_report(struct follow *follow, const struct round *round, struct raw_sample *sample);

/* What a state letter of `stat` stands for. */
enum activity activity_of(char state);
