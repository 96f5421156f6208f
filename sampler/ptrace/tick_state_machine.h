/* The state machine that decides how an active thread is sampled at a tick: by a stop, by reading it where it
 * is blocked, or not at all because it has not moved. It is pure. thread_sampler.c gathers the facts and
 * acts, and docs/architecture.md has the picture. */
#pragma once

#include "attach/tracee.h"
#include "sampler/perf_events/perf_sampler.h"
#include "sampler/protocol.h"
#include "sampler/ptrace/cross_cpu_fallback.h"
#include "target/live/thread_files.h"

enum { NO_CPU = -1 };

/* One tick of one CPU worker. */
struct tick {
    uint64_t number;
    uint64_t period_ns, woke_ns;
    uint64_t skipped;      /* ticks just before this one that were left out to spare the target */
    int cpu;               /* that the worker is pinned to, or NO_CPU */
    bool takes_any_thread; /* it cannot be pinned, freezes them all, or stops none */
    bool preempts;         /* it has a real-time priority */
    bool freeze, no_stop;
    bool is_prompt;        /* every thread's stack is wanted at once */
    bool is_behind_runner; /* another thread had this CPU at the tick, and has been sampled */
    bool is_probed; /* the CPU is contended, and this is the second waking: see running_thread_probe.h */
    bool is_late;   /* something else kept the CPU when the timer fired */
};

/* Whether the thread still has the stack of its last sample. */
enum position {
    POSITION_UNKNOWN,
    POSITION_BLOCKED,  /* it has, for as long as its `schedstat` stays the same */
    POSITION_RELEASED, /* it has, until it gets its next timeslice */
};

/* The last stop that was asked for. */
struct stop_record {
    uint64_t tick, last_tick;      /* the thread stands still from one to the other */
    uint64_t woke_ns, released_ns; /* the second is 0 until then */
    struct sched_times times;
    /* If it was in a wait at the tick before: for how long, and its run time then. */
    uint64_t waited_ns, waited_at_run_ns;
    bool was_blocked;
    bool was_running;    /* for certain: it had run between the two wakings */
    bool ran_throughout; /* since its last release */
    bool was_in_kernel;
    bool is_for_kernel; /* a perf event samples its own code */
    bool is_superseded; /* it has been sampled while blocked since */
    bool restarts;      /* it was released into the wait that the stop broke */
};

struct thread_state {
    enum position position;
    struct blocked_at place; /* of the last sample */
    struct sched_times times;
    struct thread_stat stat;
    struct stop_record stop;
    struct cross_cpu_fallback fallback;

    struct {
        bool is_since_stop;
        struct sched_times times;
        uint64_t since_ns;
    } sleep; /* the last one that was seen */

    /* When it was last seen to have run, to be blocked, and to wait for a userfaultfd; and last sampled while
     * it ran. */
    uint64_t moved_ns, blocked_ns, userfault_ns, sampled_ns;
    uint64_t decided_tick, decided_ns; /* the last time that it was decided on */
    uint64_t perf_run_ns;     /* its run time at its last perf sample, or when none was to be expected */
    uint64_t kernel_run_ns;   /* its run time when it was last seen blocked, or to have gained system time */
    uint64_t preemptions;     /* the kernel had counted these at least, by its last stop */
    bool is_reported_waiting; /* the front repeats the last observation until it gets another */
    bool has_woken;           /* from a wait that we saw */
    bool has_queued;          /* for a CPU, lately */
    bool is_misplaced;  /* a stop from another CPU has met it in the kernel, where it may not have been */
    bool is_from_start; /* of the run */
};

enum answer { UNASKED, NO, YES };

struct thread_facts {
    struct sched_times times;
    struct sched_times probed_times; /* at the first waking, where the tick is probed */
    enum tracee_phase phase;
    enum caution caution;
    enum perf_coverage perf;
    bool times_are_coarse, has_seccomp;
    bool cannot_repair;      /* what a stop cuts, unless the thread is followed: see STOPS_SHOW_CALLS */
    bool has_perf_sample;    /* since the last tick; the front gets it before this tick's report */
    bool had_userfault;      /* in its last wait, which ACTION_READ_SYSCALL brings up to date */
    bool is_out_of_date;     /* so much time has passed since the first fact that no stop was asked for */
    bool needs_registers;    /* its last walk while blocked lacked one that only a stop gives */
    bool prefers_perf;       /* its event is open, and does better than stops */
    bool should_be_followed; /* and is not: following is to begin again at a safe moment */

    /* The rest costs system calls, so each is there only once its action has asked for it. */
    enum answer has_stat;
    struct thread_stat stat;
    enum answer is_located;
    enum syscall_file syscall_file;
    struct blocked_at place;
    enum answer stop_is_harmless, shows_wait_channel, is_unmoved, has_unseen_stop, will_trace_itself;
    enum answer has_copy, is_interrupted;
};

enum action {
    /* Each of these fills in the fact that is named, and the decision is then made again. */
    ACTION_READ_STAT,          /* has_stat */
    ACTION_READ_SYSCALL,       /* is_located */
    ACTION_READ_WAIT_CHANNEL,  /* shows_wait_channel */
    ACTION_CHECK_HARMLESS,     /* stop_is_harmless */
    ACTION_CHECK_UNMOVED,      /* is_unmoved */
    ACTION_CHECK_UNSEEN_STOP,  /* has_unseen_stop */
    ACTION_CHECK_SELF_TRACING, /* will_trace_itself */
    ACTION_COPY_BLOCKED,       /* has_copy: the stack at `place`, and NO if the thread has moved meanwhile */
    ACTION_COPY_AT_ENTRY,      /* has_copy, and `place`: the stack with which it entered its call */
    ACTION_INTERRUPT,          /* is_interrupted */
    ACTION_INTERRUPT_AND_FOLLOW,
    ACTION_INTERRUPT_AGAIN,
    /* Each of these ends the tick. */
    ACTION_NONE,
    ACTION_REPORT,
    ACTION_REPORT_SNAPSHOT, /* with the copy */
    ACTION_HAND_OVER,       /* to the worker of thread_state_cpu() */
    ACTION_MARK_IDLE,
};

struct decision {
    enum action action;
    /* These count only where the action ends the tick. */
    struct thread_state next;
    struct observation observation; /* to report; without the thread's id */
    bool cannot_stop;               /* so a truncated stack is the best there is */
    unsigned gaps;                  /* enum gap */
    uint64_t requeued_ns;           /* what the thread has waited for a CPU because of us */
    bool was_probed;                /* the first waking has preempted it too */
};

static inline bool action_ends_tick(enum action action)
{
    return action >= ACTION_NONE;
}

/* For a thread with these readings. `is_reported_waiting` says that the front has its stack. */
struct thread_state thread_state_initial(const struct sched_times *times, const struct thread_stat *stat,
                                         bool is_reported_waiting, bool is_from_start, uint64_t now_ns);

/* For any thread but one that is held. */
struct decision thread_decide(const struct thread_state *state, const struct tick *tick,
                              const struct thread_facts *facts);

/* Whether it may not be interrupted while it runs. */
bool thread_avoids_stops(const struct thread_state *state, const struct tick *tick,
                         const struct thread_facts *facts);
/* The CPU from which the thread should be stopped, or NO_CPU. */
int thread_state_cpu(const struct thread_state *state);
/* Whether the worker, by waking, pushes the thread off its CPU. */
bool thread_state_is_local(const struct thread_state *state, const struct tick *tick);
/* Whether it may well want a CPU at this tick. */
bool thread_state_may_run(const struct thread_state *state, const struct tick *tick);
/* Whether our last stop met it running, and it went on on this tick's CPU. */
bool thread_state_was_running(const struct thread_state *state, const struct tick *tick);
/* Whether one timeslice has lasted from that stop to this tick, by a new reading of its times. We have then
 * just pushed it off this CPU. */
bool thread_has_run_throughout(const struct thread_state *state, const struct tick *tick,
                               const struct sched_times *times);
/* Whether other threads have kept it from a CPU, by a new reading of its times. */
bool thread_has_queued(const struct thread_state *state, const struct sched_times *times);
bool thread_state_is_at(const struct thread_state *state, const struct blocked_at *place);
/* `place`, with the call that our own stop interrupted where it shows restart_syscall. */
struct blocked_at thread_state_recall_call(const struct thread_state *state, struct blocked_at place);
/* One of the thread as it stands, at this tick. */
struct observation thread_state_observation(const struct thread_state *state, const struct tick *tick,
                                            enum activity activity);
