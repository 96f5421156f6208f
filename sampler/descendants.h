/* The descendants of the targets. */
#pragma once

#include "sampler/thread_table.h"

struct relative {
    pid_t pid;
    struct thread_stat stat;
    uint64_t cpu_ns;
};

struct family {
    pid_t front_pid;  /* is never taken for a descendant, and so nor are we */
    pid_t keeper_pid; /* adopts a launched command's orphans; or 0 */
    int *pids;        /* of every process, at the last search; sorted */
    size_t pid_count;
    long last_pid; /* that the kernel had handed out by then */
    int searches_due;
    uint64_t searched_ns, search_after_ns;
    uint64_t cpu_at_start_ns;
    struct relative *left_out; /* as they were at the start */
    size_t left_out_count;
};

/* Adds the descendants that have appeared since the last call. */
void family_adopt(struct family *family, struct roster *roster);

/* With --children: call one at the start and the other after the last accounts. It gives the CPU time that
 * the kernel has passed on to parents from children that we never met. */
void family_note_cpu(struct family *family, const struct roster *roster);
uint64_t family_unseen_cpu_ns(const struct family *family, const struct roster *roster);

/* Without --children: call one at the start and the other at the end, which names the busy ones. */
void family_note_left_out(struct family *family, const struct roster *roster);
void family_send_left_out(struct family *family, const struct roster *roster, uint64_t duration_ns);
