/* What a stop does to each system call, and what undoes it. */
#pragma once

#include "target/live/proc.h"

/* The kernel's own results, which it turns into a restart and never shows to a program. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR = 513, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

/* How a call's arguments say what it should transfer. */
enum call_shape {
    SHAPE_NONE,
    SHAPE_BUFFER,   /* fd, address, size */
    SHAPE_VECTOR,   /* fd, iovecs, count */
    SHAPE_MESSAGE,  /* fd, msghdr */
    SHAPE_MESSAGES, /* fd, mmsghdrs, count */
    SHAPE_COPY,     /* between descriptors, which keep the position */
    SHAPE_SPLICE,
    SHAPE_EVENTS, /* io_getevents */
    SHAPE_RING,   /* io_uring_enter */
    SHAPE_RANDOM,
    SHAPE_CONNECT,
};

/* What hides a stop from a call that it has met. */
enum repair {
    REPAIR_NONE,
    REPAIR_RESTART,    /* have the kernel make the call again */
    REPAIR_RERUN,      /* the same, and leave the thread alone until that returns */
    REPAIR_FINISH,     /* make further calls for the remainder: see transfer.h */
    REPAIR_IMPOSSIBLE, /* the stop has changed the outcome, or may have */
    REPAIR_DOUBTFUL, /* a short read, which was cut only if its socket has a low-water mark that we cannot see
                      */
};

enum on_eintr {
    EINTR_UNEXPECTED, /* the kernel restarts it by itself */
    EINTR_RESTART,
    EINTR_RESTART_ON_SOCKET,
};

enum timeout_form { TIMEOUT_NONE, TIMEOUT_MILLISECONDS, TIMEOUT_POINTER, TIMEOUT_OF_DESCRIPTOR };

/* Arguments are numbered from 1 here, so that 0 means none. */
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
bool call_executes(const struct syscall_entry *call);

bool call_was_interrupted(int64_t result);
bool call_has_timeout(const struct syscall_entry *call);
/* Whether the thread has been asleep in the call until its timer fired. */
bool call_timed_out(const struct syscall_entry *call, int64_t result);
/* Whether a thread that is blocked in this call can be stopped without any effect that it could notice. */
bool call_survives_stop(pid_t pid, pid_t tid, const struct syscall_entry *call);
/* The same for a thread of which only `wchan`, the kernel function that it sleeps in, is known. */
bool wait_channel_survives_stop(pid_t pid, pid_t tid);
/* It is not, for as long as the scheduler keeps a sleeper on its run queue; and on some kernels never. */
bool wait_channel_is_shown(pid_t pid, pid_t tid);
/* Whether a stop can harm it between the end of its sleep and its return. */
bool call_is_fragile_on_waking(const struct syscall_entry *call);
