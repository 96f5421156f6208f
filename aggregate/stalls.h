/* Stalls: unbroken stretches that a thread spent outside its usual wait, such as an event loop's
 * epoll_wait. */
#pragma once

#include "aggregate/selection.h"

/* An unbroken wait for one lock. */
struct lock_span {
    struct lock_id lock;
    uint64_t from_ns, to_ns;
};

struct stall {
    uint32_t thread;
    uint32_t usual_path; /* where the thread usually waits */
    uint64_t time_ns, duration_ns;
    struct weight weight;
    /* Where it spent most of the stretch, and how much of `weight.wall_ns` that is. */
    uint32_t path;
    enum state state;
    uint64_t path_ns;
    struct lock_span longest_lock_wait; /* without a name where it had none */
};

struct stalls {
    struct stall *stalls; /* longest first */
    size_t count;
    uint32_t threads_without_wait; /* they have no usual wait, and so no stalls */
};

/* The `per_thread` longest of each thread. Needs the profile's samples. Clear `stalls` also after a
 * failure. */
bool stalls_find(struct stalls *stalls, const struct selection *selection, size_t per_thread,
                 struct error *err);
void stalls_clear(struct stalls *stalls);

/* How strongly time in this state suggests that the thread is waiting for work. Polls count most, so that a
 * loop whose handlers sleep or read for longer than it polls still has the poll as its usual wait. Locks and
 * disks count for nothing. */
double idle_factor(enum state state);
