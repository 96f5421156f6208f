/* The three files of /proc that are read over and over for one thread, kept open while descriptors last.
 * One thread of ours per handle. */
#pragma once

#include "target/live/proc.h"

enum task_file { TASK_SCHEDSTAT, TASK_STAT, TASK_SYSCALL, TASK_FILE_COUNT };

enum syscall_file {
    SYSCALL_FILE_READABLE,
    SYSCALL_FILE_DENIED,  /* it is for the process's own user, whatever the right to trace */
    SYSCALL_FILE_MISSING, /* as under gVisor */
};

struct task {
    pid_t pid, tid;
    uint64_t start_ns; /* known after the first task_stat() */
    int fds[TASK_FILE_COUNT];
    int keep_below[TASK_FILE_COUNT]; /* a descriptor with a higher number is closed after use */
    bool coarse;           /* there is no `schedstat`: times are in clock ticks, and none is queued */
    bool out_of_resources; /* the last read failed for a reason of our own */
    enum syscall_file syscall_file; /* as of the last task_blocked() */
};

struct task task_for(pid_t pid, pid_t tid);
void task_close(struct task *task);

/* These two fail once the thread is gone; task_stat() also for a zombie, and if its id has been reused. */
bool task_times(struct task *task, struct sched_times *times);
bool task_stat(struct task *task, struct task_stat *stat);
/* Fails for a thread that is running. */
bool task_blocked(struct task *task, struct blocked_at *blocked);
