/* A call that a stop cut short after it had made progress, and the further calls that complete it. */
#pragma once

#include "attach/call_rules.h"
#include "attach/descriptor.h"

#include <poll.h>
#include <sys/socket.h>

/* A call at its exit, in a held thread. */
struct call_exit {
    pid_t pid, tid;
    struct syscall_entry call;
    int64_t result;
    bool lingers;       /* the thread has been seen blocked in close() */
    uint64_t waited_ns; /* since the thread was first seen blocked in it, or 0 */
};

struct transfer {
    struct call_exit exit; /* its result grows to the sum */
    const struct call_rule *rule;
    struct descriptor_identity descriptor;
    uint64_t wanted;      /* bytes, messages or events */
    uint64_t timeout_ns;  /* of the socket, or 0 */
    uint64_t deadline_ns; /* when the whole call would have timed out, or 0 */
    struct iovec *parts;  /* the call's own vector */
    size_t part_count;
    struct transfer *last_message; /* of sendmmsg() on a stream, which was counted though it was cut */
    uint64_t asked;                /* of the step under way */
    bool polls;                    /* waits for the socket in poll() before each step */
    bool polling, polled;
    bool may_time_out; /* so a short step is the end */
    bool ended;        /* as it would have without us */
};

/* What a step's arguments point to, which the caller copies to `scratch_address` in the target. */
struct step_data {
    struct msghdr message;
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

/* REPAIR_NONE where the result is complete, or short for a reason of its own. Steps follow only
 * REPAIR_FINISH.
 */
enum repair transfer_begin(struct transfer *transfer, const struct call_exit *exit);
void transfer_clear(struct transfer *transfer);
/* The next call to make; false when there is none. */
bool transfer_next(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step);
/* Takes that call's result. */
void transfer_advance(struct transfer *transfer, int64_t result);
