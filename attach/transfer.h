/* Completes a read, write or wait for events that a stop cut short after it had made progress. The thread is
 * made to run further calls, the steps, for the remainder, and then gets the sum as its result. */
#pragma once

#include "attach/call_rules.h"
#include "attach/descriptor.h"

#include <poll.h>
#include <sys/socket.h>

/* A call that a stopped thread is about to return from. */
struct call_exit {
    pid_t pid, tid;
    struct syscall_entry call;
    int64_t result;
    bool lingers;       /* the thread has been seen blocked in close() */
    uint64_t waited_ns; /* since the thread was first seen blocked in it, or 0 */
};

struct transfer {
    struct call_exit exit; /* the original call; each step adds to its result */
    const struct call_rule *rule;
    struct descriptor_identity descriptor;
    uint64_t wanted;      /* bytes, messages or events */
    uint64_t timeout_ns;  /* of the socket, or 0 */
    uint64_t deadline_ns; /* when the whole call would have timed out, or 0 */
    struct iovec *parts;  /* a copy of the call's iovecs */
    size_t part_count;
    struct transfer *last_message; /* the rest of a message that sendmmsg() counted but sent in part */
    uint64_t asked;                /* how much the current step asks for */
    bool polls;                    /* waits for the socket in poll() before each step */
    bool polling;                  /* the current step is that poll() */
    bool polled;                   /* the last one was, and found the socket ready */
    bool may_time_out;             /* then a step that comes back short ends the transfer */
    bool ended;                    /* the call would have returned here without us too */
};

/* What a step's arguments point to, which the caller copies to `scratch_address` in the target. */
struct step_data {
    union {
        struct msghdr message;
        struct timespec timeout;
    };
    struct iovec part;
    struct pollfd waited_for;
};

struct transfer_step {
    struct syscall_entry call;
    bool has_data;
    struct step_data data;
};

/* What the call asked for, in the unit of its result, or 0 if that cannot be told. */
uint64_t transfer_size(const struct call_exit *exit);

/* REPAIR_NONE where the result is complete, or would have been as short without the stop. There are steps to
 * make only after REPAIR_FINISH. */
enum repair transfer_begin(struct transfer *transfer, const struct call_exit *exit);
void transfer_clear(struct transfer *transfer);
/* The next call to make; false when there is none. */
bool transfer_next(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step);
/* Records the result of the step that transfer_next() gave. */
void transfer_advance(struct transfer *transfer, int64_t result);
