/* A thread as /proc shows it. Nothing here stops or wakes the thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { THREAD_NAME_SIZE = 64, NO_SYSCALL = -1, UNKNOWN_SYSCALL = -2 };

/* From `schedstat`. A thread that was blocked and shows the same three values has not run. */
struct sched_times {
    uint64_t run_ns;    /* lags for a thread that is on a CPU */
    uint64_t queued_ns; /* waiting for a CPU */
    uint64_t turns;     /* how often it got one */
};

/* By how much a sum of user and system time from `stat` can fall short. */
#define STAT_ROUNDING_NS UINT64_C(20000000)

/* From `stat`. */
struct task_stat {
    char name[THREAD_NAME_SIZE]; /* untrusted */
    char state;                  /* R, S, D, T, t, Z, ... */
    pid_t parent;
    unsigned flags;
    uint64_t minor_faults, major_faults, user_ns, system_ns;
    uint64_t reaped_ns; /* the CPU time of the process's children that it has waited for */
    uint64_t start_ns;  /* since boot; tells a reused id from its former owner */
    int exit_signal, cpu, policy;
};

struct syscall_entry {
    int64_t number; /* or NO_SYSCALL, or UNKNOWN_SYSCALL */
    uint64_t arguments[6];
};

/* From `syscall`. */
struct blocked_at {
    struct syscall_entry call;
    uint64_t sp, pc;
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

/* Whether the kernel itself works in this thread: for io_uring or vhost, running a guest, or dumping core. A
 * stop would cut that work short. */
bool task_belongs_to_kernel(const struct task_stat *stat);

bool proc_parse_times(const char *text, struct sched_times *times);
bool proc_parse_stat(const char *text, struct task_stat *stat);
/* False for a thread that is running or dead. */
bool proc_parse_blocked(const char *text, struct blocked_at *blocked);

bool proc_times(pid_t pid, pid_t tid, struct sched_times *times);
bool proc_stat(pid_t pid, pid_t tid, struct task_stat *stat);
bool proc_blocked(pid_t pid, pid_t tid, struct blocked_at *blocked);

static inline bool sched_times_equal(const struct sched_times *a, const struct sched_times *b)
{
    return a->run_ns == b->run_ns && a->queued_ns == b->queued_ns && a->turns == b->turns;
}
