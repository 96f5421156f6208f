/* The CPU time of descendants that came and went between two searches. The kernel adds a child's time to the
 * account of the parent that waits for it. Whatever those accounts gain beyond the time of the children that
 * we have sampled is unseen. That includes those children's last moments, after our last reading. */
#pragma once

#include "sampler/launch.h"
#include "sampler/thread_table.h"

struct unseen_children {
    const struct launcher *launcher; /* or NULL */
    uint64_t launcher_ns;            /* its account, as last read */
    int64_t settled_ns;       /* what the dropped processes add to the accounts, less the sum at the start */
    uint64_t command_seen_ns; /* of the launched command's own time, once it has been dropped */
    uint64_t cpu_ns;          /* the result so far. It never falls */
};

void unseen_children_start(struct unseen_children *unseen, const struct thread_table *table);
/* For the table's `on_process_end`. */
void unseen_children_note_end(void *context, const struct sampled_process *process);

/* Read the accounts, list the machine's processes, then count. In this order, a child that is reaped
 * meanwhile cannot count both in its own account and in its parent's. `pids` are sorted. */
void unseen_children_read(struct unseen_children *unseen, const struct thread_table *table,
                          bool idle_ones_too);
void unseen_children_count(struct unseen_children *unseen, const struct thread_table *table,
                           const pid_t *pids, size_t pid_count);

/* The last count. Returns what the launched command itself used after our last reading. */
uint64_t unseen_children_finish(struct unseen_children *unseen, const struct thread_table *table);
