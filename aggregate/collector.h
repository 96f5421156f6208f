/* Builds a profile from a live session, as its listener. */
#pragma once

#include "aggregate/ledger.h"

struct collected_thread {
    uint32_t id;    /* in the profile */
    uint32_t stack; /* of its last observation */
    bool closed;
    struct ledger ledger;
};

/* A process's CPU time that none of its known threads accounts for. */
struct collected_process {
    uint32_t unseen_thread; /* or NO_ID */
    uint64_t threads_cpu_ns, unseen_before_ns, unseen_paid_ns;
    bool closed;
};

struct collector {
    const struct session *session;
    struct profile *profile;
    /* Also gets each sample that goes into the profile. */
    void (*keep)(void *context, const struct sample *sample);
    void *context;

    struct collected_thread *threads;
    struct collected_process *processes;
    uint32_t thread_count, process_count;
    uint32_t *locations; /* room for one stack */
    uint32_t named_count;
};

void collector_observe(struct collector *collector, uint32_t thread);
void collector_end_thread(struct collector *collector, uint32_t thread);
/* Brings the profile up to the session's last checkpoint. */
void collector_settle(struct collector *collector, bool final);
/* Names new locations, until the deadline on the monotonic clock. */
void collector_name(struct collector *collector, uint64_t deadline_ns);
/* Tries again for JIT code without a name, whose map may have been written since. */
void collector_name_again(struct collector *collector);
void collector_clear(struct collector *collector);
