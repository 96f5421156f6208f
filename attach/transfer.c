/* Whether a short result was our doing, and can be completed. */
#include "attach/transfer.h"

#include "attach/transfer_facts.h"
#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>

static enum repair finish_if(bool was_cut)
{
    return was_cut ? REPAIR_FINISH : REPAIR_NONE;
}

/* Makes the steps end when the whole call would have timed out. */
static enum repair finish_within(struct transfer *transfer, uint64_t timeout_ns)
{
    transfer->deadline_ns = monotonic_ns() + excess(timeout_ns, transfer->exit.waited_ns);
    return finish_if(transfer->exit.waited_ns < timeout_ns);
}

/* For a call that is given its timeout at `address`, or 0 for none. */
static enum repair finish_within_timeout_at(struct transfer *transfer, uint64_t address)
{
    struct timespec timeout;
    if (!address || transfer->exit.waited_ns == 0)
        return REPAIR_FINISH;
    return exit_read(&transfer->exit, address, &timeout, sizeof timeout)
               ? finish_within(transfer, timespec_to_ns(timeout))
               : REPAIR_IMPOSSIBLE;
}

/* The kernel has overwritten the size of the control buffer, so a further call would drop descriptors. */
static bool may_receive_descriptors(const struct transfer *transfer, const struct channel *channel)
{
    return channel->local && transfer->rule->shape == SHAPE_MESSAGE &&
           exit_message(&transfer->exit).msg_control;
}

static enum repair begin_receiving(struct transfer *transfer, const struct channel *channel)
{
    bool may_be_stream = channel->stream || (channel->unknown && channel->local);
    if (transfer->rule->shape == SHAPE_MESSAGES)
        return channel->stream ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
    if (!may_be_stream)
        return REPAIR_NONE;
    if (!(transfer_flags(transfer) & MSG_WAITALL)) {
        if (channel->unknown)
            return REPAIR_DOUBTFUL;
        transfer->wanted = MIN(transfer->wanted, channel->least_bytes);
    }
    if (transfer_is_complete(transfer) ||
        (!channel->stream && !descriptor_is_unix_stream(transfer->exit.tid, transfer->descriptor)))
        return REPAIR_NONE;
    return may_receive_descriptors(transfer, channel) ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
}

static enum repair begin_on_socket(struct transfer *transfer, const struct channel *channel)
{
    enum call_shape shape = transfer->rule->shape;
    bool receives = transfer->rule->receives;
    enum repair repair = receives ? begin_receiving(transfer, channel) : REPAIR_FINISH;
    if (repair != REPAIR_FINISH)
        return repair;
    bool filtered = calls_are_filtered(transfer->exit.pid, transfer->exit.tid);
    /* The rest of that message needs sendmsg(), which the filter may not expect. */
    if (filtered && last_message_is_cut(transfer))
        return REPAIR_IMPOSSIBLE;

    transfer->timeout_ns = receives ? channel->receive_timeout_ns : channel->send_timeout_ns;
    transfer->may_time_out = transfer->timeout_ns || channel->unknown;
    /* A call that fails before any progress consumes the socket's error, which the original would have left
     * for the program's next call. So wait in poll(), except where that could wait longer than the call. */
    bool ends_unready =
        shape == SHAPE_COPY || shape == SHAPE_SPLICE || (receives && channel->least_bytes > 1);
    transfer->polls = !ends_unready && !filtered;
    /* Other sockets start their timeout again with each piece. */
    bool has_one_timeout = transfer->timeout_ns && channel->stream && !channel->local;
    return has_one_timeout ? finish_within(transfer, transfer->timeout_ns) : REPAIR_FINISH;
}

static enum repair begin_on_terminal(struct transfer *transfer, const struct channel *channel)
{
    if (!transfer->rule->receives)
        return REPAIR_FINISH;
    if (channel->unknown)
        return REPAIR_DOUBTFUL;
    transfer->wanted = MIN(transfer->wanted, channel->least_bytes);
    if (transfer_is_complete(transfer))
        return REPAIR_NONE;
    /* VTIME counts from the last byte, and a further read would wait for a first one without limit. */
    return channel->receive_timeout_ns ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
}

/* Before Linux 5.12, sendfile() copies into a pipe, and waits until all is through. Since then it lends the
 * file's pages, and returns once the pipe is full. Distributions backport, so the version does not tell. */
static bool sendfile_waits_for_pipes(void)
{
    char byte = 0;
    int ends[2] = {-1, -1};
    SCOPED(close_fd) int file = memfd_create("probe", MFD_CLOEXEC);
    bool sent = pipe2(ends, O_CLOEXEC) == 0 && write(file, "a", 1) == 1 &&
                sendfile(ends[1], file, &(off_t){0}, 1) == 1;
    bool copied = sent && pwrite(file, "b", 1, 0) == 1 && read(ends[0], &byte, 1) == 1 && byte == 'a';
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return copied;
}

static enum repair begin_on_kind(struct transfer *transfer)
{
    bool copies = transfer->rule->shape == SHAPE_COPY || transfer->rule->shape == SHAPE_SPLICE;
    bool receives = transfer->rule->receives;
    struct channel channel;
    switch (transfer->descriptor.kind) {
    case DESCRIPTOR_FILE:
        return finish_if(copies);
    case DESCRIPTOR_PIPE:
        return finish_if(copies ? transfer->exit.call.number == SYS_sendfile && sendfile_waits_for_pipes()
                                : !receives);
    case DESCRIPTOR_SOCKET:
        return transfer_inspect(transfer, &channel) ? begin_on_socket(transfer, &channel) : REPAIR_NONE;
    case DESCRIPTOR_TERMINAL:
        return transfer_inspect(transfer, &channel) ? begin_on_terminal(transfer, &channel) : REPAIR_NONE;
    case DESCRIPTOR_GENERATOR:
        return REPAIR_NONE;
    case DESCRIPTOR_HIDDEN:
        return receives && !(transfer_flags(transfer) & MSG_WAITALL) ? REPAIR_DOUBTFUL : REPAIR_IMPOSSIBLE;
    default:
        /* A device's reads are short as a rule, and its writes are not. */
        return receives ? REPAIR_NONE : REPAIR_IMPOSSIBLE;
    }
}

static bool declines_to_wait(const struct transfer *transfer)
{
    const struct call_exit *exit = &transfer->exit;
    bool takes_flags = exit->call.number == SYS_preadv2 || exit->call.number == SYS_pwritev2;
    return (takes_flags && (exit->call.arguments[5] & RWF_NOWAIT)) ||
           (transfer_flags(transfer) & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE | MSG_WAITFORONE)) ||
           !descriptor_may_block(exit->pid, exit->tid, transfer_fd(transfer));
}

static enum repair begin_on_descriptor(struct transfer *transfer)
{
    uint64_t in_pipe = 1;
    bool knows_source =
        transfer->rule->shape != SHAPE_SPLICE || bytes_in_source_pipe(&transfer->exit, &in_pipe);
    if ((knows_source && in_pipe == 0) || declines_to_wait(transfer))
        return REPAIR_NONE;
    transfer->descriptor = transfer_identify(transfer);
    enum repair repair = begin_on_kind(transfer);
    /* A second peek would start at the beginning, and a second zero-copy send would be reported twice. */
    bool can_go_on = knows_source && !(transfer_flags(transfer) & (MSG_PEEK | MSG_ZEROCOPY));
    return repair == REPAIR_FINISH && !can_go_on ? REPAIR_IMPOSSIBLE : repair;
}

static enum repair finish_ring_in_time(struct transfer *transfer)
{
    struct {
        uint64_t signal_mask, sizes, timeout;
    } extension;
    uint64_t flags = transfer_flags(transfer);
    if (transfer->exit.waited_ns == 0 || !(flags & IORING_ENTER_EXT_ARG) || (flags & IORING_ENTER_ABS_TIMER))
        return REPAIR_FINISH;
    return exit_read(&transfer->exit, transfer->exit.call.arguments[4], &extension, sizeof extension)
               ? finish_within_timeout_at(transfer, extension.timeout)
               : REPAIR_IMPOSSIBLE;
}

/* Its result counts what was submitted, and hides whether the wait was cut. Only the ring shows that. */
static enum repair begin_on_ring(struct transfer *transfer)
{
    const struct call_exit *exit = &transfer->exit;
    unsigned submitted = exit->call.arguments[1], awaited = exit->call.arguments[2];
    uint64_t ready;
    bool timed_out;
    if (exit->result != submitted || awaited == 0 || !(transfer_flags(transfer) & IORING_ENTER_GETEVENTS))
        return REPAIR_NONE;
    transfer->wanted = awaited;
    if (ring_completions(exit, &ready, &timed_out))
        return ready >= awaited || timed_out ? REPAIR_NONE : finish_ring_in_time(transfer);
    /* A second wait for one completion returns at once if the first was not cut. */
    return awaited == 1 ? finish_ring_in_time(transfer) : REPAIR_IMPOSSIBLE;
}

/* recvmmsg() writes back what is left of its timeout. */
static bool has_time_left(const struct transfer *transfer)
{
    uint64_t address = call_argument(&transfer->exit.call, transfer->rule->timeout_at);
    struct timespec left;
    return !address || (exit_read(&transfer->exit, address, &left, sizeof left) && timespec_to_ns(left) > 0);
}

enum repair transfer_begin(struct transfer *transfer, const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    *transfer = (struct transfer){.exit = *exit, .rule = rule};
    if (rule->shape == SHAPE_RING)
        return begin_on_ring(transfer);
    if (exit->result <= 0)
        return REPAIR_NONE;
    transfer->wanted = transfer_size(exit);
    if (transfer_is_complete(transfer))
        return REPAIR_NONE;
    if (rule->shape == SHAPE_EVENTS)
        return finish_within_timeout_at(transfer, call_argument(&exit->call, rule->timeout_at));
    enum repair repair = has_time_left(transfer) ? begin_on_descriptor(transfer) : REPAIR_NONE;
    if (repair == REPAIR_FINISH && (rule->shape == SHAPE_VECTOR || rule->shape == SHAPE_MESSAGE))
        transfer->parts = exit_parts(exit, &transfer->part_count);
    return repair;
}

void transfer_clear(struct transfer *transfer)
{
    if (transfer->last_message)
        transfer_clear(transfer->last_message);
    free(transfer->last_message);
    free(transfer->parts);
    *transfer = (struct transfer){0};
}
