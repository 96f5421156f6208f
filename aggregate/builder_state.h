/* What a profile's builder holds. Each id of the profile in it must also be in builder_move.c. */
#pragma once

#include "aggregate/builder.h"
#include "aggregate/counter_attribution.h"
#include "aggregate/short_lives.h"

/* What is still to be done for one profile_thread. */
struct pending_thread {
    uint32_t id;           /* in the profile; NO_ID until it has a row of its own */
    uint32_t stack;        /* of its last sample */
    bool in_fault;         /* likewise */
    uint64_t running_tick; /* one more than the last tick at which it was running */
    bool ran_two_ticks;    /* in a row */
    uint64_t cpu_ns;       /* as of its last update */
    unsigned methods;
    struct time_attribution attribution;
    struct counter_attribution counts;
    struct running_stacks running;
};

/* Ids in the profile, or NO_ID: a process, and its threads that stand for many. */
struct process_rows {
    uint32_t id;
    uint32_t unsampled, brief_threads, between_ticks;
};

struct pending_process {
    struct process_rows own; /* its id is NO_ID while it shares rows with others of its name */
    uint64_t began_ns;
    uint64_t threads_cpu_ns; /* of its known threads, living and ended */
    /* The CPU time beyond that: at the last update, and how much of it is in the profile. */
    uint64_t unexplained_ns, unsampled_ns;
    struct underweight_samples underweight;
    bool has_ended;
};

struct profile_builder {
    struct profile *profile;
    sample_receiver *receive;
    void *context;

    struct pending_thread *threads; /* by the source's ids, as are the processes */
    struct pending_process *processes;
    uint32_t *modules; /* their ids in the profile */
    uint32_t thread_count, process_count, module_count;
    uint64_t ended_thread_count, ended_process_count;
    struct intern_table brief_names;
    struct process_rows *brief_processes; /* by name */
    uint32_t brief_process_count;
    uint32_t unseen_children; /* their thread, once there is time in it */
    uint64_t unseen_children_ns;
    uint64_t latest_ns;             /* up to which any thread has been updated */
    uint64_t counted[MAX_COUNTERS]; /* in all threads */
    uint32_t *locations;            /* room for one stack */
};

static const struct process_rows no_rows = {NO_ID, NO_ID, NO_ID, NO_ID};
