/* What the stoppers hand to the main loop, in order. */
#pragma once

#include "base/snapshot.h"
#include "sampler/watched.h"

#include <pthread.h>

enum finding_kind {
    FINDING_SNAPSHOT, /* to be walked */
    FINDING_WALKED,
    FINDING_NO_STACK, /* the observation says all */
    FINDING_IDLE,     /* the stopper has let go of the thread, which has not run for a while */
    FINDING_GONE,     /* the same, for one that has ended */
};

struct finding {
    struct finding *next;
    enum finding_kind kind;
    struct watched_thread *thread;
    struct observation observation;
    struct snapshot snapshot;
    struct frame *frames;
    size_t depth;
    bool stopped;     /* for this sample */
    bool cannot_stop; /* so a cut stack is the best there is */
    uint64_t time_ns, held_ns, pause_ns;
    struct sched_times times;
    struct task_stat stat;
};

struct findings {
    pthread_mutex_t lock;
    struct finding *first, *last;
    atomic_size_t bytes;
};

void finding_destroy(struct finding *finding);
void findings_add(struct findings *findings, struct finding *finding);
/* The oldest, or NULL. */
struct finding *findings_take(struct findings *findings);
