/* A thread as /proc shows it. Nothing here stops or wakes the thread. */
#pragma once

#include "target/thread.h"

/* From `loadavg`, of the whole machine. */
struct system_load {
    long runnable;    /* threads, ours too */
    pid_t newest_pid; /* the id that was handed out last */
};

/* A whole file of /proc, named by a path such as "%d/task/%d/status"; the caller frees it.
 * NULL with errno on failure. */
char *proc_read(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Where a link in /proc leads, as "%d/fd/%d"; the caller frees it. NULL with errno on failure. */
char *proc_read_link(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The numbered entries of a folder in /proc, as "%d/task" or ".", sorted; the caller frees them. */
int *proc_list(size_t *count, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* In `status` or `fdinfo`: the text after "name:" and its blanks, or NULL. `text` may be NULL. */
const char *proc_field(const char *text, const char *name);
/* The same as a number in `base`, or 0. */
uint64_t proc_number(const char *text, const char *name, int base);

bool proc_parse_times(const char *text, struct sched_times *times);
bool proc_parse_stat(const char *text, struct thread_stat *stat);
/* False for a thread that is running or dead. */
bool proc_parse_blocked(const char *text, struct blocked_at *blocked);

bool proc_times(pid_t pid, pid_t tid, struct sched_times *times);
bool proc_stat(pid_t pid, pid_t tid, struct thread_stat *stat);
bool proc_blocked(pid_t pid, pid_t tid, struct blocked_at *blocked);
/* Leaves all zeros on failure. `pid` may be the id of any thread of the process. */
bool proc_status(pid_t pid, pid_t tid, struct thread_status *status);
/* The kernel function in which the thread sleeps; the caller frees it. NULL where that is not shown. */
char *proc_wait_channel(pid_t pid, pid_t tid);

/* All zeros on failure. */
struct system_load proc_load(void);

/* Sorted; the caller frees them. A main thread that has exited is listed until the last thread has. */
pid_t *proc_processes(size_t *count);
pid_t *proc_threads(pid_t pid, size_t *count);
/* As many as proc_threads() would list, in one cheap call. 0 on failure. */
size_t proc_thread_count(pid_t pid);

/* The arguments, joined by blanks and cut to `size`. For a timed task: they are in the process's memory. */
void proc_command_line(pid_t pid, char *text, size_t size);
