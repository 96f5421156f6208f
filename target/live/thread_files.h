/* The three files of /proc that are read over and over for one thread, kept open while descriptors last.
 * One thread of ours per handle. */
#pragma once

#include "target/live/proc.h"

enum thread_file { THREAD_FILE_SCHEDSTAT, THREAD_FILE_STAT, THREAD_FILE_SYSCALL, THREAD_FILE_COUNT };

enum syscall_file {
    SYSCALL_FILE_READABLE,
    SYSCALL_FILE_DENIED,  /* it is for the process's own user, whatever the right to trace */
    SYSCALL_FILE_MISSING, /* as under gVisor */
};

struct thread_files {
    pid_t pid, tid;
    uint64_t start_ns; /* known after the first thread_files_stat() */
    int fds[THREAD_FILE_COUNT];
    int keep_below[THREAD_FILE_COUNT]; /* a descriptor with a higher number is closed after use */
    bool coarse;           /* there is no `schedstat`: times are in clock ticks, and none is queued */
    bool out_of_resources; /* the last read failed for a reason of our own */
    enum syscall_file syscall_file; /* as of the last thread_files_blocked() */
};

struct thread_files thread_files_for(pid_t pid, pid_t tid);
void thread_files_close(struct thread_files *files);

/* These two fail once the thread is gone; thread_files_stat() also for a zombie, and if its id has been
 * reused. */
bool thread_files_times(struct thread_files *files, struct sched_times *times);
bool thread_files_stat(struct thread_files *files, struct thread_stat *stat);
/* Fails for a thread that is running. */
bool thread_files_blocked(struct thread_files *files, struct blocked_at *blocked);
