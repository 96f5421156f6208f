/* One thread's sampling events, and the ring buffer into which the kernel writes their samples. */
#pragma once

#include "base/snapshot.h"
#include "sampler/perf_events/perf_open.h"
#include "sampler/protocol.h"

/* The kernel copies no more of a stack. */
enum { LARGEST_PERF_COPY = 65528 };

/* A ring's events are numbered: first the clock, and then the counters of the run. */
enum { CLOCK_EVENT, FIRST_COUNTER };

struct ring_request {
    const struct sampler_config *config;
    pid_t tid;
    size_t copy_bytes, ring_bytes;
    bool sees_kernel;
};

struct event_ring {
    struct ring_request request;
    struct perf_event_mmap_page *control;
    struct ring_event {
        int fd;
        uint64_t id, sample_count;
        struct event_reading last;
        bool has_lost; /* samples, since the last */
    } events[FIRST_COUNTER + MAX_COUNTERS];
    size_t event_count;
    uint64_t lost_records, throttlings;
    uint64_t full_head; /* where it was last found without room for a sample, or 0 */
};

struct event_sample {
    size_t event;
    uint64_t count;    /* since the event's previous sample */
    bool follows_loss; /* other samples lay in between */
    bool is_in_kernel;
    struct snapshot snapshot; /* has no copy where the thread has no 64-bit user code */
    uint64_t *kernel_pcs;     /* leaf first */
    size_t kernel_depth;
};

/* How many samples all of a thread's events take in a second, at most. */
unsigned event_ring_rate_hz(const struct sampler_config *config);
/* What a ring needs for that many samples. */
size_t event_ring_bytes(size_t copy_bytes, size_t sample_count);

/* Its events are disabled. NULL with errno on failure: ENOMEM where no more memory may be locked. */
struct event_ring *event_ring_open(const struct ring_request *request);
void event_ring_close(struct event_ring *ring);
/* Whether the kernel has taken the events from the thread: at its end, at the exec of a setuid program, and
 * when another thread has called exec and taken its id. */
bool event_ring_is_detached(const struct event_ring *ring);
void event_ring_set_enabled(struct event_ring *ring, bool is_enabled);

/* Takes the oldest sample. Its snapshot and `kernel_pcs` are then the caller's. */
bool event_ring_next(struct event_ring *ring, struct event_sample *sample);
void event_ring_discard(struct event_ring *ring);
/* For a ring that is disabled and empty: what the event has counted since its last sample. */
struct event_sample event_ring_remainder(struct event_ring *ring, size_t event);
