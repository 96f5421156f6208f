/* Calls that can block in the kernel for any length of time: on a target's mmap lock, on swap, on a dead
 * mount. A worker makes them. When it stays blocked, the caller goes on without it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { TIMED_TASK_DATA_SIZE = 16384 };

struct timed_task {
    /* Gets a copy of the caller's data, which must not point to anything of the caller's. */
    void (*run)(void *data);
    /* Releases what `run` has put into the data, if the caller has gone on. May be NULL. */
    void (*discard)(void *data);
    pid_t pid, tid; /* what it may block on; `tid` is 0 where that can only be the process's mmap lock */
    /* How long it may stay blocked. Time in which the worker runs, or waits for a CPU, does not count. */
    uint64_t timeout_ns;
};

/* Runs the task in the calling thread's worker thread, on the caller's CPU and at its priority, and copies
 * the data back. False if it timed out. While it stays blocked, timed_task_is_blocked() refuses others. */
bool timed_task_run(const struct timed_task *task, void *data, size_t size);
/* For a running task: changes its `tid`. */
void timed_task_set_tid(pid_t tid);
/* For a running task, between two calls that can block: whether its caller has gone on. It should then
 * return, since it keeps others refused, and what it has found out so far may be out of date. */
bool timed_task_is_abandoned(void);
/* Whether a task for that thread, for the process as a whole, or for several of its other threads has been
 * blocked for this long, and still is. */
bool timed_task_is_blocked(pid_t pid, pid_t tid, uint64_t for_ns);
/* The CPU time that the calling thread's tasks have used. */
uint64_t timed_task_cpu_ns(void);
/* How many of the calling thread's tasks have timed out or been refused. */
uint64_t timed_task_failures(void);

/* A worker that is a process, for a caller whose exit is waited for: some waits outlast SIGKILL, and a thread
 * in one would hold up the exit. Zeroed at first, and forked when it is first needed. */
struct worker_process {
    struct worker *worker;
    pid_t pid;
    unsigned lost;    /* after a few, all tasks fail */
    pid_t blocked_on; /* the `pid` of the last task that timed out; others with it fail at once */
};

/* Like timed_task_run(). The data can bring no pointers or descriptors back. */
bool timed_task_run_in(struct worker_process *process, const struct timed_task *task, void *data,
                       size_t size);
/* Forks it ahead of need. */
void worker_process_prepare(struct worker_process *process);
void worker_process_end(struct worker_process *process);
