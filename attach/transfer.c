/* Whether a short result was our doing, and can be completed. */
#include "attach/transfer.h"

#include "attach/transfer_facts.h"
#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The kernel has overwritten the size of the control buffer, so a further call would drop descriptors. */
static bool may_receive_descriptors(const struct transfer *transfer, const struct channel *channel)
{
    return channel->local && transfer->rule->shape == SHAPE_MESSAGE &&
           exit_message(&transfer->exit).msg_control;
}

static bool begin_on_socket(struct transfer *transfer, const struct channel *channel)
{
    enum call_shape shape = transfer->rule->shape;
    bool receives = transfer->rule->receives;
    /* Only a stream sends in part. */
    if (receives && (shape == SHAPE_MESSAGES) == channel->stream)
        return false;
    if (receives && shape != SHAPE_MESSAGES && !(transfer_flags(transfer) & MSG_WAITALL))
        transfer->wanted = MIN(transfer->wanted, channel->least_bytes);
    if (transfer_is_complete(transfer) || (receives && may_receive_descriptors(transfer, channel)))
        return false;

    transfer->timeout_ns = receives ? channel->receive_timeout_ns : channel->send_timeout_ns;
    transfer->may_time_out = transfer->timeout_ns || channel->unknown;
    if (channel->unknown)
        return transfer->exit.waited_ns == 0;
    /* Other sockets start their timeout again with each piece. */
    if (transfer->timeout_ns && channel->stream && !channel->local) {
        if (transfer->exit.waited_ns >= transfer->timeout_ns)
            return false;
        transfer->deadline_ns = monotonic_ns() + transfer->timeout_ns - transfer->exit.waited_ns;
    }
    /* A call that fails before any progress consumes the socket's error, which the original would have left
     * for the program's next call. So wait in poll(), except where that could wait longer than the call. */
    bool ends_unready =
        shape == SHAPE_COPY || shape == SHAPE_SPLICE || (receives && channel->least_bytes > 1);
    transfer->polls = !ends_unready && !calls_are_filtered(transfer->exit.pid, transfer->exit.tid);
    return true;
}

static bool begin_on_terminal(struct transfer *transfer, const struct channel *channel)
{
    if (transfer->rule->receives)
        transfer->wanted = channel->receive_timeout_ns ? 0 : MIN(transfer->wanted, channel->least_bytes);
    return transfer_done(transfer) < transfer->wanted;
}

static bool begin_on_descriptor(struct transfer *transfer)
{
    const uint64_t not_repeatable =
        MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE | MSG_WAITFORONE | MSG_ZEROCOPY;
    bool copies = transfer->rule->shape == SHAPE_COPY || transfer->rule->shape == SHAPE_SPLICE;
    struct channel channel;
    int64_t number = transfer->exit.call.number;
    bool declines_to_wait =
        (number == SYS_preadv2 || number == SYS_pwritev2) && (transfer->exit.call.arguments[5] & RWF_NOWAIT);
    if (declines_to_wait || (transfer_flags(transfer) & not_repeatable) ||
        !descriptor_blocks(transfer->exit.tid, transfer_fd(transfer)))
        return false;
    transfer->descriptor = descriptor_identify(transfer->exit.tid, transfer_fd(transfer));
    switch (transfer->descriptor.kind) {
    case DESCRIPTOR_FILE:
        return copies;
    case DESCRIPTOR_PIPE:
        return !copies && !transfer->rule->receives;
    case DESCRIPTOR_SOCKET:
        return transfer_inspect(transfer, &channel) && begin_on_socket(transfer, &channel);
    case DESCRIPTOR_TERMINAL:
        return transfer_inspect(transfer, &channel) && begin_on_terminal(transfer, &channel);
    default:
        return false;
    }
}

/* Its result counts what was submitted, and hides whether the wait was cut. Waiting again returns at once if
 * it was not. */
static bool begin_on_ring(struct transfer *transfer)
{
    const struct call_exit *exit = &transfer->exit;
    unsigned submitted = exit->call.arguments[1], awaited = exit->call.arguments[2];
    bool may_be_late = exit->waited_ns > 0 && (transfer_flags(transfer) & IORING_ENTER_EXT_ARG);
    if (exit->result != submitted || awaited == 0 || !(transfer_flags(transfer) & IORING_ENTER_GETEVENTS) ||
        may_be_late)
        return false;
    transfer->wanted = awaited;
    /* Such a ring has no descriptor to ask. */
    return awaited == 1 || !(transfer_flags(transfer) & IORING_ENTER_REGISTERED_RING);
}

/* recvmmsg() writes back what is left of its timeout. */
static bool has_time_left(const struct transfer *transfer)
{
    uint64_t address = call_argument(&transfer->exit.call, transfer->rule->timeout_at);
    struct timespec left;
    return !address || (exit_read(&transfer->exit, address, &left, sizeof left) && timespec_to_ns(left) > 0);
}

bool transfer_begin(struct transfer *transfer, const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    *transfer = (struct transfer){.exit = *exit, .rule = rule};
    if (rule->shape == SHAPE_RING)
        return begin_on_ring(transfer);
    if (exit->result <= 0)
        return false;
    transfer->wanted = transfer_size(exit);
    if (transfer_is_complete(transfer))
        return false;
    if (rule->shape == SHAPE_EVENTS)
        return !call_has_timeout(&exit->call) || exit->waited_ns == 0;
    if (!has_time_left(transfer) || !begin_on_descriptor(transfer))
        return false;
    if (rule->shape == SHAPE_VECTOR || rule->shape == SHAPE_MESSAGE)
        transfer->parts = exit_parts(exit, &transfer->part_count);
    return true;
}

void transfer_clear(struct transfer *transfer)
{
    if (transfer->last_message)
        transfer_clear(transfer->last_message);
    free(transfer->last_message);
    free(transfer->parts);
    *transfer = (struct transfer){0};
}
