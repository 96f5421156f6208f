/* Builds a profile from a live session, as its listener. */
#pragma once

#include "aggregate/ledger.h"

struct collected_thread {
    uint32_t id;           /* in the profile; NO_ID until it has an entry of its own there */
    uint32_t stack;        /* of its last observation */
    uint64_t running_tick; /* one more than the last at which it was seen running */
    bool has_run_on;       /* from one tick to the next */
    struct ledger ledger;
};

/* A process's entry in the profile. */
struct process_entry {
    uint32_t id;
    uint32_t unseen_thread, brief_threads; /* entries that stand for no one thread, or NO_ID */
};

struct collected_process {
    struct process_entry own; /* its id is NO_ID while it shares an entry with others of its name */
    uint64_t began_ns;        /* as of the checkpoint before */
    uint64_t ended_threads_cpu_ns, threads_cpu_ns;
    uint64_t unseen_before_ns, unseen_paid_ns; /* its CPU time that no known thread accounts for */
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
    uint64_t ended_thread_count, ended_process_count;
    struct intern_table brief_names;
    struct process_entry *brief_processes; /* by name */
    uint32_t brief_process_count;
    uint32_t *locations; /* room for one stack */
    uint32_t named_count;
    /* Each module's locations since it was last opened, as lists that end in NO_ID. */
    uint32_t *latest_location;  /* by module */
    uint32_t *earlier_location; /* by location */
    uint32_t module_count, listed_count;
};

void collector_observe(struct collector *collector, uint32_t thread);
void collector_end_thread(struct collector *collector, uint32_t thread);
void collector_begin_process(struct collector *collector, uint32_t process);
void collector_end_process(struct collector *collector, uint32_t process);
/* Brings the profile up to the session's last checkpoint. */
void collector_settle(struct collector *collector, bool final);
/* Names new locations, until the deadline on the monotonic clock. */
void collector_name(struct collector *collector, uint64_t deadline_ns);
/* Names all of a module's locations that still lack it, before its file is closed. */
void collector_name_module(struct collector *collector, uint32_t module);
/* Tries again for JIT code without a name, whose map may have been written since. */
void collector_name_again(struct collector *collector);
void collector_clear(struct collector *collector);
