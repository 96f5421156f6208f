/* The locks that threads of a run wait for at the moment, and their holders. Threads have the session's ids.
 */
#pragma once

#include "aggregate/stack_context.h"

#include <stddef.h>

struct contended_lock {
    struct lock_id id;
    size_t waiter_count;
    uint32_t holder; /* or NO_ID */
    /* Who has it from a later tick on, which the samples have yet to reach. */
    uint32_t next_holder;
    uint64_t next_tick;
    uint64_t unclear_until; /* before this tick, it has changed hands faster than it was read */
    struct steady_holder {
        uint32_t thread;
        uint64_t end_tick;
    } steady; /* who had it while a waiter slept from the tick before that one until the copy */
    char name[];
};

struct thread_locks {
    struct contended_lock *awaited; /* or NULL */
    struct lock_id *held;
    size_t held_count;
};

/* Set the first two, and zero the rest. */
struct lock_table {
    void (*held_changed)(void *context, uint32_t thread, uint64_t tick);
    void *context;

    void *by_id; /* a tree of tsearch() */
    struct thread_locks *threads;
    struct contended_lock **changing; /* those with a `next_holder` */
    size_t thread_count, changing_count;
};

/* By the text of the name, wherever that is kept. */
bool is_same_lock(struct lock_id a, struct lock_id b);

void lock_table_clear(struct lock_table *table);
/* Valid until a thread with a higher id is asked for. */
struct thread_locks *lock_table_thread(struct lock_table *table, uint32_t thread);
struct contended_lock *lock_table_find(const struct lock_table *table, struct lock_id id);

/* From that tick on, the thread waits for this lock; or without a name, for none. */
void lock_table_await(struct lock_table *table, uint32_t thread, struct lock_id id, uint64_t tick);
/* Nobody is known to hold it from `tick`, and `holder` does from `from_tick`, which may be the same. */
void lock_table_hand_over(struct lock_table *table, struct contended_lock *lock, uint64_t tick,
                          uint32_t holder, uint64_t from_tick);
/* The samples have reached that tick. */
void lock_table_advance(struct lock_table *table, uint64_t tick);
void lock_table_end_thread(struct lock_table *table, uint32_t thread, uint64_t tick);
