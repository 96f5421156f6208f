/* Where samples come from. The main loop gives a source the active threads. The source puts their samples in
 * the queue, from any thread of its own, until a SAMPLE_IDLE or SAMPLE_GONE gives one back. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/tick_schedule.h"

/* All of it must outlive the source. */
struct source_setup {
    const struct tick_schedule *schedule; /* set before start() */
    struct sample_queue *queue;
    struct sample_walker *walker;
    atomic_bool *ending; /* the source sets it too, if it cannot go on */
    int descriptor_limit;
    const struct sampler_config *config;
};

/* For the main loop only. */
struct sample_source {
    /* May keep something in the thread's `source_data`, until remove_thread(). */
    void (*add_thread)(struct sample_source *, struct sampled_thread *thread, uint64_t first_tick);
    /* No thread is sampled before this. */
    void (*start)(struct sample_source *);
    /* At each pass, for each active thread: does what would take too long at a tick. */
    void (*serve_thread)(struct sample_source *, struct sampled_thread *thread);
    /* Once the source has given it back. */
    void (*remove_thread)(struct sample_source *, struct sampled_thread *thread);
    /* While the front does not read, ticks are left out. */
    void (*set_congested)(struct sample_source *, bool is_congested);
    /* Fills in the missed ticks, the repairs, the lost samples, the mode, the gaps and `slowed`. */
    void (*count)(struct sample_source *, struct checkpoint *checkpoint);
    /* Once `ending` is set: waits until it has let go of every thread, or until the deadline. Returns why it
     * ended early, or "". */
    const char *(*finish)(struct sample_source *, uint64_t deadline_ns);
};
