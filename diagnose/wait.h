/* What one thread waits for, and who could end that wait. */
#pragma once

#include "diagnose/classify_wait.h"

enum holder {
    HOLDER_UNKNOWN,
    HOLDER_ALIVE,
    HOLDER_EXITED,
    HOLDER_NOT_FOUND,   /* of a lock in shared memory: it has exited, or lives in another PID namespace */
    HOLDER_BEFORE_FORK, /* the lock was copied by fork() while it was held */
    HOLDER_REFUSED, /* the kernel refused a priority-inheriting lock, and libc parked the thread for good */
};

struct wait {
    enum wait_kind kind;
    const char *text;   /* "mutex accounts_lock, held by 4123" */
    const char *lock;   /* "mutex accounts_lock"; NULL for a wait that is not on a futex */
    const char *call;   /* the system call's name, or NULL */
    const char *object; /* "accounts_lock", "tcp 127.0.0.1:5432"; or NULL */
    uint64_t address;   /* of a lock or a futex; or 0 */
    int fd;             /* or -1 */
    enum holder holder;
    pid_t owner_pid;
    pid_t owner_tid;    /* ours; a thread that is gone keeps the id it had in its own PID namespace */
    const pid_t *peers; /* processes, each of which could end the wait */
    size_t peer_count;
    bool owner_is_inner;   /* `owner_tid` is an id in another PID namespace than ours */
    bool timed;            /* it may end by itself */
    bool open_ended;       /* others than the peers could end it too */
    bool needs_own_thread; /* no holder is known, but only a thread of its own process can end it */
    bool may_be_inherited; /* such a wait for a lock, in a process that has been forked */
    unsigned readers;      /* that hold an rwlock */
    bool on_socket;
    bool may_lag; /* what ends it may already be on its way through the network stack */

    /* Only in Java. */
    bool is_java;
    bool heap_is_unread; /* a collector was in the way */

    /* Only in Python. */
    const char *python_call;  /* the standard library's function that waits, as "Queue.get"; or NULL */
    const char *python_place; /* "in work at jobs.py:31, ", for a thread that has no stack; or NULL */
    uint64_t gil_switches;    /* how often the GIL had changed hands */
    int signal; /* one that may come unsent, and whose handler could end it; or 0. Set only for a proof */
    bool is_python_lock;
    bool has_ended; /* the thread has got the GIL since it was seen */
};

/* Such waits go by the name of their call. */
static inline bool wait_is_python_condition(const struct wait *wait)
{
    return wait->kind == WAIT_CONDITION && wait->is_python_lock;
}

/* What follows "waits". */
static inline const char *wait_preposition(const struct wait *wait)
{
    return wait_is_python_condition(wait) ? "in" : wait_kind_preposition(wait->kind);
}

/* `pids` ends with 0, and must last as long as the diagnosis. */
static inline void wait_set_peers(struct wait *wait, const pid_t *pids)
{
    wait->peers = pids;
    for (wait->peer_count = 0; pids[wait->peer_count];)
        wait->peer_count++;
}

/* For a holder that was read while the lock changed hands. */
static inline void wait_forget_holder(struct wait *wait)
{
    if (!wait->lock)
        return;
    wait->text = wait->lock;
    wait->holder = HOLDER_UNKNOWN;
    wait->owner_pid = wait->owner_tid = 0;
}
