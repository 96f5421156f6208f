/* What a stop does to each system call, and what undoes it. A call is "cut" when a stop makes it return
 * early: with EINTR, or with a short count. */
#pragma once

#include "target/live/proc.h"

/* How a call's arguments say what it should transfer. */
enum call_shape {
    SHAPE_NONE,
    SHAPE_BUFFER,   /* fd, address, size */
    SHAPE_VECTOR,   /* fd, iovecs, count */
    SHAPE_MESSAGE,  /* fd, msghdr */
    SHAPE_MESSAGES, /* fd, mmsghdrs, count */
    SHAPE_COPY,     /* from one descriptor to another; the kernel advances the offsets */
    SHAPE_SPLICE,
    SHAPE_EVENTS, /* io_getevents */
    SHAPE_RING,   /* io_uring_enter */
    SHAPE_RANDOM,
    SHAPE_CONNECT,
};

/* What must be done so that the program cannot tell that its call was interrupted by a stop. */
enum repair {
    REPAIR_NONE,
    REPAIR_RESTART,    /* have the kernel make the call again */
    REPAIR_RERUN,      /* the same, and do not interrupt the thread until that call returns */
    REPAIR_FINISH,     /* make further calls for the remainder: see transfer.h */
    REPAIR_IMPOSSIBLE, /* the stop has changed the outcome, or may have */
    REPAIR_DOUBTFUL,   /* a short read, which was cut if it has a low-water mark that we cannot see */
};

enum on_eintr {
    EINTR_UNEXPECTED, /* a stop gives no EINTR: the kernel restarts the call by itself */
    EINTR_RESTART,
    EINTR_RESTART_ON_SOCKET,
};

enum timeout_form { TIMEOUT_NONE, TIMEOUT_MILLISECONDS, TIMEOUT_POINTER, TIMEOUT_OF_DESCRIPTOR };

/* The fields that end in `_at` say which argument that is, counting from 1. 0 means that there is none. */
struct call_rule {
    bool listed;
    enum on_eintr on_eintr;
    enum call_shape shape;
    bool receives;
    bool sleeps; /* a result of 0 means that its time ran out */
    enum timeout_form timeout;
    unsigned char fd_at, size_at, flags_at, timeout_at;
};

/* All zero for a call that is not listed. */
const struct call_rule *call_rule(int64_t number);

static inline uint64_t call_argument(const struct syscall_entry *call, unsigned at)
{
    return at ? call->arguments[at - 1] : 0;
}

/* A seccomp filter may kill the thread for a call that its program never makes. */
bool has_seccomp_filter(pid_t pid, pid_t tid);

/* Changes a pointer among its arguments so that the call fails before it has any effect. False where there
 * is no such pointer. */
bool call_make_ineffective(struct syscall_entry *call);
/* Whether a thread should make this call without a tracer. */
bool call_conflicts_with_tracer(const struct syscall_entry *call);
/* Whether it is an exec. */
bool call_executes(const struct syscall_entry *call);

/* Whether a stop makes it fail with EINTR, at least where it has a timeout. */
bool call_fails_at_stop(const struct syscall_entry *call);
/* Whether it is a transfer that a stop can end after a part, if its descriptor blocks. */
bool call_may_be_half_done(const struct syscall_entry *call);
/* Whether a stop cuts it on ordinary descriptors: those without a timeout or a low-water mark. */
bool call_is_easily_cut(const struct syscall_entry *call);
bool call_has_timeout(const struct syscall_entry *call);
/* Whether the thread has been asleep in the call until its timer fired. */
bool call_timed_out(const struct syscall_entry *call, int64_t result);
/* Whether a thread that is blocked in this call can be stopped without any effect that it could notice. */
bool call_survives_stop(pid_t pid, pid_t tid, const struct syscall_entry *call);
/* The same for a thread of which only `wchan`, the kernel function that it sleeps in, is known. */
bool wait_channel_survives_stop(pid_t pid, pid_t tid);
/* Whether `wchan` names a function. It does not while the scheduler keeps a sleeping thread on its run queue,
 * and on some kernels never does. */
bool wait_channel_is_shown(pid_t pid, pid_t tid);
/* Whether a stop can still cut this call after its thread has been woken, and before the call returns. */
bool call_is_fragile_on_waking(const struct syscall_entry *call, bool has_seccomp);
