/* What the stoppers hand to the main loop, in order. */
#pragma once

#include "base/snapshot.h"
#include "sampler/sampled_thread.h"

#include <pthread.h>

enum dispatch_kind {
    DISPATCH_SNAPSHOT, /* to be walked */
    DISPATCH_WALKED,
    DISPATCH_NO_STACK, /* the observation says all */
    DISPATCH_IDLE,     /* the stopper has let go of the thread, which has not run for a while */
    DISPATCH_GONE,     /* the same, for one that has ended */
};

struct dispatch {
    struct dispatch *next;
    enum dispatch_kind kind;
    struct watched_thread *thread;
    struct observation observation;
    struct snapshot snapshot;
    struct frame *frames;
    size_t depth;
    struct code_visit *visits; /* what `frames` rest on, yet to be confirmed */
    size_t visit_count;
    bool timed_out;   /* the stack could not be read */
    bool is_complete; /* the snapshot has all that a walk could read during the stop */
    bool stopped;     /* for this sample */
    bool cannot_stop; /* so a cut stack is the best there is */
    uint64_t time_ns, held_ns, pause_ns;
    bool was_probed;     /* our first waking has preempted it too */
    uint64_t call_stops; /* of a followed thread, since its last dispatch */
    struct sched_times times;
    struct thread_stat stat;
};

struct dispatches {
    pthread_mutex_t lock;
    struct dispatch *first, *last;
    atomic_size_t bytes;
};

void dispatch_destroy(struct dispatch *dispatch);
void dispatches_add(struct dispatches *dispatches, struct dispatch *dispatch);
/* The oldest, or NULL. */
struct dispatch *dispatches_take(struct dispatches *dispatches);
