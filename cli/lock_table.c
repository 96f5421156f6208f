#include "cli/lock_table.h"

#include "base/intern.h"
#include "base/memory.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_ids(const void *left, const void *right)
{
    const struct lock_id *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->pid, b->pid) ?: strcmp(a->name ?: "", b->name ?: "");
}

bool is_same_lock(struct lock_id a, struct lock_id b)
{
    return compare_ids(&a, &b) == 0;
}

void lock_table_clear(struct lock_table *table)
{
    tdestroy(table->by_id, free);
    for (size_t i = 0; i < table->thread_count; i++)
        free(table->threads[i].held);
    free(table->threads);
    free((void *)table->changing);
}

struct thread_locks *lock_table_thread(struct lock_table *table, uint32_t thread)
{
    while (table->thread_count <= thread)
        *APPEND(table->threads, table->thread_count) = (struct thread_locks){0};
    return &table->threads[thread];
}

struct contended_lock *lock_table_find(const struct lock_table *table, struct lock_id id)
{
    struct contended_lock *const *found =
        (struct contended_lock *const *)tfind(&id, &table->by_id, compare_ids);
    return found ? *found : NULL;
}

static void set_holder(struct lock_table *table, struct contended_lock *lock, uint32_t holder, uint64_t tick)
{
    uint32_t earlier = lock->holder;
    if (holder == earlier)
        return;
    lock->holder = holder;
    if (earlier != NO_ID) {
        struct thread_locks *locks = lock_table_thread(table, earlier);
        size_t kept = 0;
        for (size_t i = 0; i < locks->held_count; i++)
            if (!lock_id_equal(locks->held[i], lock->id))
                locks->held[kept++] = locks->held[i];
        locks->held_count = kept;
        table->held_changed(table->context, earlier, tick);
    }
    if (holder != NO_ID) {
        struct thread_locks *locks = lock_table_thread(table, holder);
        *APPEND(locks->held, locks->held_count) = lock->id;
        table->held_changed(table->context, holder, tick);
    }
}

static void cancel_change(struct lock_table *table, struct contended_lock *lock)
{
    for (size_t i = 0; lock->next_holder != NO_ID; i++)
        if (table->changing[i] == lock) {
            table->changing[i] = table->changing[--table->changing_count];
            lock->next_holder = NO_ID;
        }
}

void lock_table_hand_over(struct lock_table *table, struct contended_lock *lock, uint64_t tick,
                          uint32_t holder, uint64_t from_tick)
{
    cancel_change(table, lock);
    set_holder(table, lock, from_tick <= tick ? holder : NO_ID, tick);
    if (from_tick <= tick || holder == NO_ID)
        return;
    lock->next_holder = holder;
    lock->next_tick = from_tick;
    *APPEND(table->changing, table->changing_count) = lock;
}

void lock_table_advance(struct lock_table *table, uint64_t tick)
{
    for (size_t i = table->changing_count; i-- > 0;) {
        struct contended_lock *lock = table->changing[i];
        if (lock->next_tick <= tick)
            lock_table_hand_over(table, lock, lock->next_tick, lock->next_holder, lock->next_tick);
    }
}

void lock_table_await(struct lock_table *table, uint32_t thread, struct lock_id id, uint64_t tick)
{
    struct contended_lock *lock = id.name ? lock_table_find(table, id) : NULL;
    if (id.name && !lock) {
        lock = allocate(1, sizeof *lock + strlen(id.name) + 1);
        *lock = (struct contended_lock){id, .holder = NO_ID, .next_holder = NO_ID};
        lock->id.name = memcpy(lock->name, id.name, strlen(id.name) + 1);
        if (!tsearch(lock, &table->by_id, compare_ids))
            abort();
    }
    struct thread_locks *locks = lock_table_thread(table, thread);
    struct contended_lock *left = locks->awaited;
    locks->awaited = lock;
    if (lock)
        lock->waiter_count++;
    if (!left || --left->waiter_count > 0)
        return;
    lock_table_hand_over(table, left, tick, NO_ID, tick);
    tdelete(left, &table->by_id, compare_ids);
    free(left);
}

void lock_table_end_thread(struct lock_table *table, uint32_t thread, uint64_t tick)
{
    lock_table_await(table, thread, (struct lock_id){0}, tick);
    while (table->threads[thread].held_count > 0)
        set_holder(table, lock_table_find(table, *table->threads[thread].held), NO_ID, tick);
    for (size_t i = table->changing_count; i-- > 0;)
        if (table->changing[i]->next_holder == thread)
            cancel_change(table, table->changing[i]);
}
