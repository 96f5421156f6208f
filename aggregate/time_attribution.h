/* Gives one thread's samples their weights. The kernel says how much time of each kind the thread has spent,
 * and the samples say only at which stacks. So totals stay right when ticks are missed, and CPU time never
 * lands on a sleep. Time of a kind that has no sample yet is carried over until there is one. */
#pragma once

#include "aggregate/system_time.h"
#include "target/thread.h"

enum time_kind { TIME_USER, TIME_KERNEL, TIME_QUEUED, TIME_BLOCKED, TIME_KIND_COUNT };

struct unweighted_sample {
    uint64_t tick, ticks;
    uint32_t stack;
    enum state state;
    enum time_kind kind;
    bool remote;            /* taken by a stop from another CPU */
    uint64_t skipped_ticks; /* left out before it; it is weighted for these too */
    bool in_call, in_fault, lacks_stack;
    bool continues; /* the wait of the sample before it, from which the thread has not been woken */
    /* It stands for a period of CPU time, not for a tick. Those whose tick another sample has are `extra`. */
    bool is_from_perf, misses_kernel;
    uint64_t extra;
    uint64_t run_ns; /* the thread's CPU time by then, where it ran on a contended CPU; or 0 */
    uint64_t share;  /* for attribution_weigh(): of each of its ticks, or 0 for the usual */
};

/* A zeroed one is empty. */
struct time_attribution {
    struct unweighted_sample *samples; /* since the last attribution_weigh() */
    size_t count;
    struct unweighted_sample last[TIME_KIND_COUNT]; /* `ticks` is 0 where there has been none */
    bool still_blocked; /* the last blocked sample also covers the ticks from `next_tick` on */
    uint64_t next_tick;
    struct system_time_check assigned;
    uint64_t assigned_queued_ns, assigned_blocked_ns;
    uint64_t voluntary_switches, involuntary_switches, paused_ns; /* as of the last attribution_weigh() */
    uint64_t seen_waits;                                          /* since then */
};

struct attribution_request {
    struct profile *profile;
    uint32_t thread; /* its id in the profile */
    const struct thread_totals *totals;
    uint64_t start_ns, end_ns; /* of the thread's life in the run so far */
    uint64_t end_tick, period_ns;
    bool final; /* no request will follow */
    void (*emit)(void *context, const struct sample *sample);
    void *context;
    bool has_ended; /* the thread */
};

/* A blocked sample covers every tick until the next call. A second sample at one tick replaces the first,
 * unless either is a perf event's. */
void attribution_add(struct time_attribution *attribution, struct unweighted_sample sample);
/* The thread has left its last stack by this tick, and its new one is not known. */
void attribution_end_wait(struct time_attribution *attribution, uint64_t tick);
typedef uint32_t stack_replacer(void *context, uint32_t stack);
/* Replaces the stacks from that tick on, as far as they have not been weighed. */
void attribution_replace_stacks(struct time_attribution *attribution, uint64_t tick, stack_replacer *replace,
                                void *context);
/* Emits the samples with their weights, in order of time. A final request assigns all the time that is left,
 * and clears `attribution`. Returns whether their system time is only an estimate. */
bool attribution_weigh(struct time_attribution *attribution, const struct attribution_request *request);
void attribution_clear(struct time_attribution *attribution);
