/* What the sample sources hand to the main loop, in order: samples whose stacks are yet to be walked. */
#pragma once

#include "base/snapshot.h"
#include "sampler/sampled_thread.h"

#include <pthread.h>

enum raw_sample_kind {
    SAMPLE_SNAPSHOT, /* to be walked */
    SAMPLE_WALKED,
    SAMPLE_NO_STACK, /* the observation says all */
    SAMPLE_IDLE,     /* the CPU worker has let go of the thread, which has not run for a while */
    SAMPLE_GONE,     /* the same, for one that has ended */
};

/* A running thread's pcs, leaf first; or for a blocked one, a text from /proc with its zero byte. */
struct kernel_stack {
    void *bytes;
    size_t size;
    bool is_text;
};

struct raw_sample {
    struct raw_sample *next;
    enum raw_sample_kind kind;
    struct sampled_thread *thread;
    struct observation observation;
    struct snapshot snapshot;
    struct kernel_stack kernel; /* only if the run wants it */
    struct map_state map_state; /* of the perf map, when the snapshot was taken; or all zero */
    struct frame *frames;
    size_t depth;
    struct code_visit *visits; /* the mappings that `frames` lie in, yet to be confirmed */
    size_t visit_count;
    bool may_be_in_fault; /* which only the code at its pc can confirm */
    bool may_be_in_call;  /* likewise, for one that is in the kernel */
    bool is_from_perf;
    bool yields_to_stop; /* it is from a perf event, and a stop will follow if it lacks frames on the heap */
    bool precedes_following; /* it is from a perf event, and a stop will soon be safe if it lacks frames */
    bool is_from_core;       /* its snapshot has only registers, and no other will come */
    bool perf_copy_can_grow; /* the copy is full, and the event's could be larger */
    bool keeps_weight;       /* if its walk fails, since no other sample would make up for it */
    bool is_for_kernel;      /* it counts as a running sample only if it is in the kernel */
    bool timed_out;          /* the stack could not be read */
    bool is_complete;        /* the snapshot has all that a walk could read during the stop */
    bool stopped;            /* for this sample */
    bool cannot_stop;        /* so a truncated stack is the best there is */
    uint64_t time_ns, held_ns, pause_ns;
    bool was_probed;     /* our first waking has preempted it too */
    uint64_t call_stops; /* of a followed thread, since its last sample */
    struct sched_times times;
    struct thread_stat stat;
};

struct sample_queue {
    pthread_mutex_t lock;
    struct raw_sample *first, *last;
    atomic_size_t bytes;
};

/* Adds the kernel stack of a thread that is blocked. False if only its innermost function could be had, or
 * none. */
bool raw_sample_read_kernel_stack(struct raw_sample *sample);
/* For a thread that was blocked: whether it has run since. */
bool raw_sample_has_moved(const struct raw_sample *sample);
/* Frees what it holds. */
void raw_sample_clear(struct raw_sample *sample);
void raw_sample_destroy(struct raw_sample *sample);
void sample_queue_add(struct sample_queue *queue, struct raw_sample *sample);
/* The oldest, or NULL. */
struct raw_sample *sample_queue_take(struct sample_queue *queue);
