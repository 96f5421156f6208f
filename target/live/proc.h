/* Threads, processes and the machine, as /proc shows them. Nothing here stops or wakes a thread. */
#pragma once

#include "target/thread.h"

/* From `loadavg`, of the whole machine. */
struct system_load {
    long runnable;    /* threads, ours too */
    pid_t newest_pid; /* the id that was handed out last */
};

/* For a caller that has read the file itself. */
bool proc_parse_times(const char *text, struct sched_times *times);
bool proc_parse_stat(const char *text, struct thread_stat *stat);
/* False for a thread that is running or dead. A 32-bit program's calls are UNKNOWN_SYSCALL. */
bool proc_parse_blocked(pid_t tid, const char *text, struct blocked_at *blocked);

bool proc_times(pid_t pid, pid_t tid, struct sched_times *times);
bool proc_stat(pid_t pid, pid_t tid, struct thread_stat *stat);
/* The main thread's, but with the times and faults of all threads, ended ones too. */
bool proc_process_stat(pid_t pid, struct thread_stat *stat);
enum call_answer proc_blocked(pid_t pid, pid_t tid, struct blocked_at *blocked);
/* Leaves all zeros on failure. `pid` may be the id of any thread of the process. */
bool proc_status(pid_t pid, pid_t tid, struct thread_status *status);
/* The kernel function in which the thread sleeps; the caller frees it. NULL where that is not shown. */
char *proc_wait_channel(pid_t pid, pid_t tid);
/* All of `stack`, which the caller frees. NULL without CAP_SYS_ADMIN. */
char *proc_kernel_stack_text(pid_t pid, pid_t tid);
/* "futex_wait < do_futex", or only the wait channel where the stack may not be read; or NULL. The caller
 * frees it. */
char *proc_kernel_stack(pid_t pid, pid_t tid);
/* Whether a cgroup has frozen the process, whose main thread is in that state. */
bool proc_is_frozen(pid_t pid, char state);
/* The namespace's number, or 0. */
uint64_t proc_namespace(pid_t tid, enum namespace_kind kind);
bool proc_is_32_bit(pid_t tid);

/* False if /proc is not mounted, or shows another PID namespace. */
bool proc_is_ours(void);
/* Our private writable memory, which is what RLIMIT_DATA counts. 0 on failure. */
uint64_t proc_own_data_bytes(void);
/* A number in /proc/sys/kernel, such as "yama/ptrace_scope"; 0 if it is not there. */
long proc_kernel_setting(const char *name);
/* All zeros on failure. */
struct system_load proc_load(void);

/* Sorted; the caller frees them. A main thread that has exited is listed until the last thread has. */
pid_t *proc_processes(size_t *count);
/* Without most of the kernel's threads, which outnumber the others on many machines. */
pid_t *proc_user_processes(size_t *count);
pid_t *proc_threads(pid_t pid, size_t *count);
/* NULL where the kernel does not list them, and for a process with many threads, since each has a list. */
pid_t *proc_children(pid_t pid, size_t *count);
/* As many as proc_threads() would list, in one cheap call. 0 on failure. */
size_t proc_thread_count(pid_t pid);

/* The arguments, joined by blanks and cut to `size`. For a timed task: they are in the process's memory. */
void proc_command_line(pid_t pid, char *text, size_t size);
