/* The calls that complete a transfer. */
#include "attach/transfer_facts.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "target/live/memory.h"

#include <limits.h>
#include <linux/aio_abi.h>
#include <stddef.h>
#include <sys/syscall.h>

/* What is left of the part of the vector in which the transfer stands. */
static struct iovec next_part(const struct transfer *transfer)
{
    uint64_t skip = transfer_done(transfer);
    for (const struct iovec *part = transfer->parts; part < transfer->parts + transfer->part_count; part++) {
        if (skip < part->iov_len)
            return (struct iovec){(char *)part->iov_base + skip, MIN(part->iov_len - skip, transfer->asked)};
        skip -= part->iov_len;
    }
    return (struct iovec){0};
}

static void aim_at_part(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    uint64_t part_address = scratch_address + offsetof(struct step_data, part);
    step->has_data = true;
    step->data.part = next_part(transfer);
    transfer->asked = step->data.part.iov_len;
    if (transfer->rule->shape == SHAPE_VECTOR) {
        step->call.arguments[1] = part_address;
        step->call.arguments[2] = 1;
    } else {
        /* Without the address and the ancillary data, which went with the first byte. */
        step->data.message = (struct msghdr){.msg_iov = (struct iovec *)part_address, .msg_iovlen = 1};
        step->call.arguments[1] = scratch_address + offsetof(struct step_data, message);
    }
}

static bool aim_at_remainder(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    const struct call_rule *rule = transfer->rule;
    uint64_t *arguments = step->call.arguments, in_pipe;
    transfer->asked = transfer->wanted - transfer_done(transfer);
    switch (rule->shape) {
    case SHAPE_BUFFER:
        arguments[1] += transfer_done(transfer);
        break;
    case SHAPE_MESSAGES:
        arguments[1] += transfer_done(transfer) * sizeof(struct mmsghdr);
        break;
    case SHAPE_EVENTS:
        arguments[2] -= transfer_done(transfer);
        arguments[3] += transfer_done(transfer) * sizeof(struct io_event);
        break;
    case SHAPE_SPLICE:
        bytes_in_source_pipe(&transfer->exit, &in_pipe);
        transfer->asked = MIN(transfer->asked, in_pipe);
        break;
    case SHAPE_VECTOR:
    case SHAPE_MESSAGE:
        aim_at_part(transfer, scratch_address, step);
        break;
    default:
        break;
    }
    if (rule->size_at)
        arguments[rule->size_at - 1] = transfer->asked;
    if (rule->flags_at && !rule->receives)
        arguments[rule->flags_at - 1] = (transfer_flags(transfer) | MSG_NOSIGNAL) & ~(uint64_t)MSG_FASTOPEN;
    return transfer->asked > 0;
}

static void aim_at_poll(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    uint64_t timeout_ms = MIN((transfer->timeout_ns + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
    transfer->polling = true;
    *step = (struct transfer_step){
        .call = {ARCH_SYS_POLL,
                 {scratch_address + offsetof(struct step_data, waited_for), 1, timeout_ms ?: UINT64_MAX}},
        .has_data = true,
        .data.waited_for = {.fd = (int)transfer_fd(transfer),
                            .events = transfer->rule->receives ? POLLIN : POLLOUT},
    };
}

/* A timeout request ends a wait for any number of completions, but not a wait that begins after it has fired.
 * So wait for one more at a time, and look for a timeout's among them. */
static bool aim_at_ring(struct transfer *transfer, struct transfer_step *step)
{
    uint64_t ready = 0;
    bool timed_out;
    if (transfer->wanted > 1)
        transfer->ended = !ring_completions(&transfer->exit, &ready, &timed_out) || timed_out ||
                          ready >= transfer->wanted || ready < transfer->asked;
    step->call.arguments[1] = 0;
    step->call.arguments[2] = transfer->asked = ready + 1;
    return !transfer->ended;
}

enum readiness { READY, NOT_READY, OVER };

static enum readiness socket_readiness(const struct transfer *transfer)
{
    struct channel channel;
    if (!transfer_inspect(transfer, &channel))
        return OVER;
    if (!transfer->rule->receives) {
        if (channel.failed || channel.hung_up)
            return OVER;
        return channel.writable ? READY : NOT_READY;
    }
    /* recvmmsg() stores our interruption as the socket's error, and the next call must take it away. */
    if (channel.failed && transfer->rule->shape != SHAPE_MESSAGES &&
        (channel.local || !channel.readable_bytes))
        return OVER;
    return channel.readable || channel.failed ? READY : NOT_READY;
}

static enum readiness readiness(const struct transfer *transfer)
{
    if (transfer->descriptor.kind == DESCRIPTOR_SOCKET)
        return socket_readiness(transfer);
    /* Another thread may have closed the descriptor, and opened something else under its number. */
    bool replaced = transfer->rule->fd_at && transfer_identify(transfer).inode != transfer->descriptor.inode;
    return replaced ? OVER : READY;
}

/* Messages after it may go only once it is whole. */
static bool continue_last_message(struct transfer *transfer, uint64_t scratch_address,
                                  struct transfer_step *step)
{
    if (!transfer->last_message) {
        struct call_exit exit = last_message_exit(transfer);
        transfer->last_message = NEW(struct transfer);
        transfer->ended = transfer_begin(transfer->last_message, &exit) != REPAIR_FINISH;
    }
    transfer->ended = transfer->ended || !transfer_next(transfer->last_message, scratch_address, step);
    return !transfer->ended;
}

static void advance_last_message(struct transfer *transfer, int64_t result)
{
    struct transfer *message = transfer->last_message;
    transfer_advance(message, result);
    /* msg_len and the padding after it. */
    if (message->exit.result > 0)
        memory_write_held(transfer->exit.tid,
                          last_message_address(transfer) + offsetof(struct mmsghdr, msg_len),
                          &message->exit.result, sizeof message->exit.result);
    if (message->ended) {
        transfer_clear(message);
        free(TAKE(transfer->last_message));
        transfer->ended = last_message_is_cut(transfer) || transfer_is_complete(transfer);
    }
}

bool transfer_next(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    *step = (struct transfer_step){.call = transfer->exit.call};
    transfer->polling = false;
    if (transfer->ended)
        return false;
    if (transfer->rule->shape == SHAPE_RING)
        return aim_at_ring(transfer, step);
    if (last_message_is_cut(transfer))
        return continue_last_message(transfer, scratch_address, step);
    enum readiness state = readiness(transfer);
    if (state == NOT_READY && transfer->polls && !transfer->polled) {
        aim_at_poll(transfer, scratch_address, step);
        return true;
    }
    transfer->ended = state == OVER || !aim_at_remainder(transfer, scratch_address, step);
    return !transfer->ended;
}

/* Whether the call has taken the error off the socket, so that the program would never hear of it. */
static bool consumed_error(const struct transfer *transfer, int64_t result)
{
    return transfer->descriptor.kind == DESCRIPTOR_SOCKET && transfer->rule->shape != SHAPE_MESSAGES &&
           (result == -ECONNRESET || result == -ETIMEDOUT || result == -EHOSTUNREACH ||
            result == -ENETUNREACH || result == -ECONNABORTED || result == -ECONNREFUSED);
}

void transfer_advance(struct transfer *transfer, int64_t result)
{
    if (transfer->last_message) {
        advance_last_message(transfer, result);
        return;
    }
    transfer->polled = transfer->polling && result > 0;
    if (call_was_interrupted(result))
        return;
    if (transfer->rule->shape == SHAPE_RING) {
        transfer->ended = result < 0 || transfer->asked >= transfer->wanted;
    } else if (transfer->polling) {
        transfer->ended = !transfer->polled;
    } else if (result <= 0) {
        transfer->ended = true;
        if (consumed_error(transfer, result))
            transfer->exit.result = result;
    } else {
        bool timed = transfer->may_time_out || call_has_timeout(&transfer->exit.call);
        transfer->exit.result += result;
        transfer->ended = transfer_is_complete(transfer) || (timed && (uint64_t)result < transfer->asked);
    }
}
