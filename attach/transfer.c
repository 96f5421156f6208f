#include "attach/transfer.h"

#include "attach/memory.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { LARGEST_TRANSFER = 0x7ffff000 }; /* the kernel's MAX_RW_COUNT */

static bool read_whole(const struct call_exit *exit, uint64_t address, void *buffer, size_t size)
{
    return memory_read(exit->tid, address, buffer, size) == size;
}

static struct msghdr message_of(const struct call_exit *exit)
{
    struct msghdr message;
    return read_whole(exit, exit->call.arguments[1], &message, sizeof message) ? message : (struct msghdr){0};
}

static struct iovec *read_parts(const struct call_exit *exit, size_t *count)
{
    uint64_t address = exit->call.arguments[1];
    *count = exit->call.arguments[2];
    if (call_rule(exit->call.number)->shape == SHAPE_MESSAGE) {
        struct msghdr message = message_of(exit);
        address = (uint64_t)message.msg_iov;
        *count = message.msg_iovlen;
    }
    struct iovec *parts = allocate(MIN(*count, IOV_MAX), sizeof *parts);
    if (*count > IOV_MAX || !read_whole(exit, address, parts, *count * sizeof *parts))
        *count = 0;
    return parts;
}

uint64_t transfer_size(const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    uint64_t size = call_argument(&exit->call, rule->size_at);
    if (rule->shape == SHAPE_MESSAGES)
        return MIN((unsigned)size, IOV_MAX);
    if (rule->shape == SHAPE_VECTOR || rule->shape == SHAPE_MESSAGE) {
        size_t count;
        SCOPED(free_memory) struct iovec *parts = read_parts(exit, &count);
        for (size_t i = 0; i < count; i++)
            size += MIN(parts[i].iov_len, LARGEST_TRANSFER);
    }
    return MIN(size, LARGEST_TRANSFER);
}

static uint64_t flags_of(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->flags_at);
}

static uint64_t fd_of(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->fd_at);
}

static uint64_t done(const struct transfer *transfer)
{
    return (uint64_t)transfer->exit.result;
}

static uint64_t last_message_address(const struct transfer *transfer)
{
    return transfer->exit.call.arguments[1] + (done(transfer) - 1) * sizeof(struct mmsghdr);
}

/* The last message that sendmmsg() has counted, as if sendmsg() had sent it. */
static struct call_exit last_message_exit(const struct transfer *transfer)
{
    struct call_exit exit = transfer->exit;
    struct mmsghdr message = {0};
    read_whole(&exit, last_message_address(transfer), &message, sizeof message);
    exit.call = (struct syscall_entry){SYS_sendmsg,
                                       {fd_of(transfer), last_message_address(transfer), flags_of(transfer)}};
    exit.result = message.msg_len;
    return exit;
}

static bool last_message_is_cut(const struct transfer *transfer)
{
    if (transfer->exit.call.number != SYS_sendmmsg)
        return false;
    struct call_exit exit = last_message_exit(transfer);
    return (uint64_t)exit.result < transfer_size(&exit);
}

static bool is_complete(const struct transfer *transfer)
{
    return done(transfer) >= transfer->wanted && !last_message_is_cut(transfer);
}

static bool inspect(const struct transfer *transfer, struct channel *channel)
{
    return descriptor_inspect(transfer->exit.pid, transfer->exit.tid, fd_of(transfer), transfer->descriptor,
                              channel);
}

/* The kernel has overwritten the size of the control buffer, so a further call would drop descriptors. */
static bool may_receive_descriptors(const struct transfer *transfer, const struct channel *channel)
{
    return channel->local && transfer->rule->shape == SHAPE_MESSAGE &&
           message_of(&transfer->exit).msg_control;
}

static bool begin_on_socket(struct transfer *transfer, const struct channel *channel)
{
    enum call_shape shape = transfer->rule->shape;
    bool receives = transfer->rule->receives;
    /* Only a stream sends in part. */
    if (receives && (shape == SHAPE_MESSAGES) == channel->stream)
        return false;
    if (receives && shape != SHAPE_MESSAGES && !(flags_of(transfer) & MSG_WAITALL))
        transfer->wanted = MIN(transfer->wanted, channel->least_bytes);
    if (is_complete(transfer) || (receives && may_receive_descriptors(transfer, channel)))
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
    return done(transfer) < transfer->wanted;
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
    if (declines_to_wait || (flags_of(transfer) & not_repeatable) ||
        !descriptor_blocks(transfer->exit.tid, fd_of(transfer)))
        return false;
    transfer->descriptor = descriptor_identify(transfer->exit.tid, fd_of(transfer));
    switch (transfer->descriptor.kind) {
    case DESCRIPTOR_FILE:
        return copies;
    case DESCRIPTOR_PIPE:
        return !copies && !transfer->rule->receives;
    case DESCRIPTOR_SOCKET:
        return inspect(transfer, &channel) && begin_on_socket(transfer, &channel);
    case DESCRIPTOR_TERMINAL:
        return inspect(transfer, &channel) && begin_on_terminal(transfer, &channel);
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
    bool may_be_late = exit->waited_ns > 0 && (flags_of(transfer) & IORING_ENTER_EXT_ARG);
    if (exit->result != submitted || awaited == 0 || !(flags_of(transfer) & IORING_ENTER_GETEVENTS) ||
        may_be_late)
        return false;
    transfer->wanted = awaited;
    /* Such a ring has no descriptor to ask. */
    return awaited == 1 || !(flags_of(transfer) & IORING_ENTER_REGISTERED_RING);
}

/* recvmmsg() writes back what is left of its timeout. */
static bool has_time_left(const struct transfer *transfer)
{
    uint64_t address = call_argument(&transfer->exit.call, transfer->rule->timeout_at);
    struct timespec left;
    return !address || (read_whole(&transfer->exit, address, &left, sizeof left) && timespec_to_ns(left) > 0);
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
    if (is_complete(transfer))
        return false;
    if (rule->shape == SHAPE_EVENTS)
        return !call_has_timeout(&exit->call) || exit->waited_ns == 0;
    if (!has_time_left(transfer) || !begin_on_descriptor(transfer))
        return false;
    if (rule->shape == SHAPE_VECTOR || rule->shape == SHAPE_MESSAGE)
        transfer->parts = read_parts(exit, &transfer->part_count);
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

/* What is left of the part of the vector in which the transfer stands. */
static struct iovec next_part(const struct transfer *transfer)
{
    uint64_t skip = done(transfer);
    for (const struct iovec *part = transfer->parts; part < transfer->parts + transfer->part_count; part++) {
        if (skip < part->iov_len)
            return (struct iovec){(char *)part->iov_base + skip, MIN(part->iov_len - skip, transfer->asked)};
        skip -= part->iov_len;
    }
    return (struct iovec){0};
}

/* splice() moves what its pipe holds, and does not wait for more once it has moved something. */
static uint64_t bytes_in_source_pipe(const struct call_exit *exit)
{
    uint64_t fd = exit->call.arguments[0];
    struct descriptor source = descriptor_identify(exit->tid, fd);
    struct channel channel;
    bool known =
        source.kind == DESCRIPTOR_PIPE && descriptor_inspect(exit->pid, exit->tid, fd, source, &channel);
    return known ? channel.readable_bytes : 0;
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
    uint64_t *arguments = step->call.arguments;
    transfer->asked = transfer->wanted - done(transfer);
    switch (rule->shape) {
    case SHAPE_BUFFER:
        arguments[1] += done(transfer);
        break;
    case SHAPE_MESSAGES:
        arguments[1] += done(transfer) * sizeof(struct mmsghdr);
        break;
    case SHAPE_EVENTS:
        arguments[2] -= done(transfer);
        arguments[3] += done(transfer) * sizeof(struct io_event);
        break;
    case SHAPE_SPLICE:
        transfer->asked = MIN(transfer->asked, bytes_in_source_pipe(&transfer->exit));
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
        arguments[rule->flags_at - 1] = (flags_of(transfer) | MSG_NOSIGNAL) & ~(uint64_t)MSG_FASTOPEN;
    return transfer->asked > 0;
}

static void aim_at_poll(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    uint64_t timeout_ms = MIN((transfer->timeout_ns + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
    transfer->polling = true;
    *step = (struct transfer_step){
        .call = {SYS_poll,
                 {scratch_address + offsetof(struct step_data, waited_for), 1, timeout_ms ?: UINT64_MAX}},
        .has_data = true,
        .data.waited_for = {.fd = (int)fd_of(transfer),
                            .events = transfer->rule->receives ? POLLIN : POLLOUT},
    };
}

/* A timeout request ends a wait for any number of completions, but not a wait that begins after it has fired.
 * So wait for one more at a time, and look for a timeout's among them. */
static bool aim_at_ring(struct transfer *transfer, struct transfer_step *step)
{
    uint64_t ready = 0;
    if (transfer->wanted > 1) {
        int fd = (int)step->call.arguments[0];
        SCOPED(free_memory) char *info = proc_read("%d/fdinfo/%d", transfer->exit.tid, fd);
        ready = proc_number(info, "CQEs", 10);
        transfer->ended = !proc_field(info, "CQEs") || strstr(info, "res:-62,") ||
                          ready >= transfer->wanted || ready < transfer->asked;
    }
    step->call.arguments[1] = 0;
    step->call.arguments[2] = transfer->asked = ready + 1;
    return !transfer->ended;
}

enum readiness { READY, NOT_READY, OVER };

static enum readiness socket_readiness(const struct transfer *transfer)
{
    struct channel channel;
    if (!inspect(transfer, &channel))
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
    bool replaced = transfer->rule->fd_at && descriptor_identify(transfer->exit.tid, fd_of(transfer)).inode !=
                                                 transfer->descriptor.inode;
    return replaced ? OVER : READY;
}

/* Messages after it may go only once it is whole. */
static bool continue_last_message(struct transfer *transfer, uint64_t scratch_address,
                                  struct transfer_step *step)
{
    if (!transfer->last_message) {
        struct call_exit exit = last_message_exit(transfer);
        transfer->last_message = NEW(struct transfer);
        transfer->ended =
            calls_are_filtered(exit.pid, exit.tid) || !transfer_begin(transfer->last_message, &exit);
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
        transfer->ended = last_message_is_cut(transfer) || is_complete(transfer);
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
        transfer->ended = is_complete(transfer) || (timed && (uint64_t)result < transfer->asked);
    }
}
