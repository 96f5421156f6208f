/* Weighs one thread's samples. The amounts of time come from the kernel's accounts, and samples only say at
 * which stacks they were spent: so totals stay right when ticks are missed, and CPU time never lands on a
 * sleep. Time of a kind that no sample has met yet is carried over until one does. */
#pragma once

#include "aggregate/profile.h"

enum time_kind { TIME_USER, TIME_IN_CALL, TIME_QUEUED, TIME_BLOCKED, TIME_KIND_COUNT };

struct sighting {
    uint64_t tick, ticks;
    uint32_t stack;
    enum state state;
    enum time_kind kind;
    bool remote;
    uint64_t skipped_ticks; /* for which it stands as well */
    bool preempted;         /* it waits for a CPU in its own code, which it was therefore running */
};

/* A zeroed one is empty. */
struct ledger {
    struct sighting *sightings; /* since the last settlement */
    size_t count;
    struct sighting last[TIME_KIND_COUNT]; /* `ticks` is 0 where there has been none */
    bool standing;                         /* the last blocked sighting holds from `next_tick` on */
    uint64_t next_tick;
    uint64_t paid_cpu_ns, paid_system_ns, paid_queued_ns, paid_blocked_ns;
    uint64_t voluntary_switches, paused_ns; /* as of the last settlement */
};

struct settlement {
    struct profile *profile;
    uint32_t thread;
    const struct thread_account *account;
    uint64_t start_ns, end_ns; /* of the thread's life in the run so far */
    uint64_t end_tick, period_ns;
    bool final;
    void (*pay)(void *context, const struct sample *sample);
    void *context;
    bool has_ended; /* the thread */
};

/* A blocked sighting holds until the next call. A later sighting at the same tick replaces the earlier. */
void ledger_note(struct ledger *ledger, struct sighting sighting);
/* The thread has left its last place. */
void ledger_note_absence(struct ledger *ledger, uint64_t tick);
/* Turns the sightings into samples, in order of time. A final settlement pays all, and frees the ledger. */
void ledger_settle(struct ledger *ledger, const struct settlement *settlement);
void ledger_clear(struct ledger *ledger);
