/* The descendants of the targets. */
#pragma once

#include "sampler/unseen_children.h"

struct found_process {
    pid_t pid;
    struct thread_stat stat;
    uint64_t cpu_ns;
};

struct descendants {
    pid_t front_pid;    /* is never taken for a descendant, and so nor are we */
    pid_t launcher_pid; /* adopts a launched command's orphans; or 0 */
    int *pids;          /* of every process, at the last search; sorted */
    size_t pid_count;
    long last_pid; /* that the kernel had handed out by then */
    int searches_due;
    uint64_t searched_ns, search_after_ns;
    struct unseen_children unseen;
    struct found_process *left_out; /* as they were at the start */
    size_t left_out_count;
};

/* Adds the descendants that have appeared since the last call, and brings `unseen` up to date. */
void descendants_add_new(struct descendants *descendants, struct thread_table *table);
/* Has the next search look at every process again, for a target that was added after it had children. */
void descendants_forget_search(struct descendants *descendants);

/* Without --children: call one at the start and the other at the end, which names the busy ones. */
void descendants_note_left_out(struct descendants *descendants, const struct thread_table *table);
void descendants_send_left_out(struct descendants *descendants, const struct thread_table *table,
                               uint64_t duration_ns);
