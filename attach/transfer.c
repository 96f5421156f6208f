#include "attach/transfer.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "target/live/descriptors.h"
#include "target/live/memory.h"
#include "target/live/sockets.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

/* Part 1: what the call asked for, from its arguments and the memory that they point to. */

/* The most that one call moves: the kernel's MAX_RW_COUNT. */
#define LARGEST_TRANSFER ((uint64_t)(INT_MAX & -getpagesize()))

static bool exit_read(const struct call_exit *exit, uint64_t address, void *buffer, size_t size)
{
    /* The thread is held meanwhile, but giving up early would leave its call cut. */
    return memory_read_within(NS_PER_S, exit->pid, exit->tid, address, buffer, size) == size;
}

/* All zero if it cannot be read. */
static struct msghdr exit_message(const struct call_exit *exit)
{
    struct msghdr message;
    return exit_read(exit, exit->call.arguments[1], &message, sizeof message) ? message : (struct msghdr){0};
}

/* The call's iovecs, which the caller frees. */
static struct iovec *exit_parts(const struct call_exit *exit, size_t *count)
{
    uint64_t address = exit->call.arguments[1];
    *count = exit->call.arguments[2];
    if (call_rule(exit->call.number)->shape == SHAPE_MESSAGE) {
        struct msghdr message = exit_message(exit);
        address = (uint64_t)message.msg_iov;
        *count = message.msg_iovlen;
    }
    struct iovec *parts = allocate(MIN(*count, IOV_MAX), sizeof *parts);
    if (*count > IOV_MAX || !exit_read(exit, address, parts, *count * sizeof *parts))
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
        SCOPED(free_memory) struct iovec *parts = exit_parts(exit, &count);
        for (size_t i = 0; i < count; i++)
            size += MIN(parts[i].iov_len, LARGEST_TRANSFER);
    }
    return MIN(size, LARGEST_TRANSFER);
}

static uint64_t transfer_flags(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->flags_at);
}

static uint64_t transfer_fd(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->fd_at);
}

static uint64_t transfer_done(const struct transfer *transfer)
{
    return (uint64_t)transfer->exit.result;
}

static uint64_t last_message_address(const struct transfer *transfer)
{
    return transfer->exit.call.arguments[1] + (transfer_done(transfer) - 1) * sizeof(struct mmsghdr);
}

/* The last message that sendmmsg() has counted, as if sendmsg() had sent it. */
static struct call_exit last_message_exit(const struct transfer *transfer)
{
    struct call_exit exit = transfer->exit;
    struct mmsghdr message = {0};
    exit_read(&exit, last_message_address(transfer), &message, sizeof message);
    exit.call = (struct syscall_entry){
        SYS_sendmsg, {transfer_fd(transfer), last_message_address(transfer), transfer_flags(transfer)}};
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

static bool transfer_is_complete(const struct transfer *transfer)
{
    return transfer_done(transfer) >= transfer->wanted && !last_message_is_cut(transfer);
}

static struct descriptor_identity transfer_identify(const struct transfer *transfer)
{
    return descriptor_identify(transfer->exit.pid, transfer->exit.tid, transfer_fd(transfer));
}

/* What is left in the pipe that splice() moves from: it does not wait for more once it has moved something.
 * False if that cannot be told. */
static bool bytes_in_source_pipe(const struct call_exit *exit, uint64_t *bytes)
{
    uint64_t fd = exit->call.arguments[0];
    struct descriptor_identity source = descriptor_identify(exit->pid, exit->tid, fd);
    struct descriptor_state state = {0};
    if (source.kind == DESCRIPTOR_PIPE)
        descriptor_inspect(exit->pid, exit->tid, fd, source, &state);
    *bytes = state.readable_bytes;
    return !state.unknown;
}

/* The completions in an io_uring, and whether a timeout request's is among them (-ETIME). False if that
 * cannot be told, as before Linux 5.16. */
static bool ring_completions(const struct call_exit *exit, uint64_t *count, bool *timed_out)
{
    /* Such a ring has no descriptor to ask. */
    if (exit->call.arguments[3] & IORING_ENTER_REGISTERED_RING)
        return false;
    SCOPED(descriptor_info_clear) struct descriptor_info ring;
    proc_descriptor_info(exit->tid, (int)exit->call.arguments[0], &ring);
    *count = ring.ring_completions;
    *timed_out = ring.ring_timed_out;
    return ring.is_ring;
}

static bool transfer_inspect(const struct transfer *transfer, struct descriptor_state *state)
{
    return descriptor_inspect(transfer->exit.pid, transfer->exit.tid, transfer_fd(transfer),
                              transfer->descriptor, state);
}

/* Part 2: whether our stop made the result short, and whether further calls can complete it. */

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

/* recvmsg() has overwritten the size of its control buffer, so a further call has to go without one, and
 * would lose descriptors that are sent meanwhile. */
static bool may_receive_descriptors(const struct transfer *transfer, const struct descriptor_state *state)
{
    return state->local && transfer->rule->shape == SHAPE_MESSAGE &&
           exit_message(&transfer->exit).msg_control;
}

static enum repair begin_receiving(struct transfer *transfer, const struct descriptor_state *state)
{
    bool may_be_stream = state->stream || (state->unknown && state->local);
    if (transfer->rule->shape == SHAPE_MESSAGES)
        return state->stream ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
    if (!may_be_stream)
        return REPAIR_NONE;
    if (!(transfer_flags(transfer) & MSG_WAITALL)) {
        if (state->unknown)
            return REPAIR_DOUBTFUL;
        transfer->wanted = MIN(transfer->wanted, state->least_bytes);
    }
    if (transfer_is_complete(transfer) ||
        (!state->stream && !proc_unix_socket_is_stream(transfer->exit.tid, transfer->descriptor.inode)))
        return REPAIR_NONE;
    return may_receive_descriptors(transfer, state) ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
}

static enum repair begin_on_socket(struct transfer *transfer, const struct descriptor_state *state)
{
    enum call_shape shape = transfer->rule->shape;
    bool receives = transfer->rule->receives;
    enum repair repair = receives ? begin_receiving(transfer, state) : REPAIR_FINISH;
    if (repair != REPAIR_FINISH)
        return repair;
    bool filtered = has_seccomp_filter(transfer->exit.pid, transfer->exit.tid);
    /* The rest of that message needs sendmsg(), which the filter may not expect. */
    if (filtered && last_message_is_cut(transfer))
        return REPAIR_IMPOSSIBLE;

    transfer->timeout_ns = receives ? state->receive_timeout_ns : state->send_timeout_ns;
    transfer->may_time_out = transfer->timeout_ns || state->unknown;
    /* A step that fails takes the pending error off the socket, whereas the original call would have returned
     * its count and left the error for the next. So wait in poll(), unless that could take longer. */
    bool may_outwait_call =
        shape == SHAPE_COPY || shape == SHAPE_SPLICE || (receives && state->least_bytes > 1);
    transfer->polls = !may_outwait_call && !filtered;
    /* TCP has one timeout for the whole call. Other sockets start theirs again with each piece. */
    bool has_one_timeout = transfer->timeout_ns && state->stream && !state->local;
    return has_one_timeout ? finish_within(transfer, transfer->timeout_ns) : REPAIR_FINISH;
}

static enum repair begin_on_terminal(struct transfer *transfer, const struct descriptor_state *state)
{
    if (!transfer->rule->receives)
        return REPAIR_FINISH;
    if (state->unknown)
        return REPAIR_DOUBTFUL;
    transfer->wanted = MIN(transfer->wanted, state->least_bytes);
    if (transfer_is_complete(transfer))
        return REPAIR_NONE;
    /* VTIME counts from the last byte, and a further read would wait for a first one without limit. */
    return state->receive_timeout_ns ? REPAIR_IMPOSSIBLE : REPAIR_FINISH;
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
    struct descriptor_state state;
    switch (transfer->descriptor.kind) {
    case DESCRIPTOR_FILE:
        return finish_if(copies);
    case DESCRIPTOR_PIPE:
        return finish_if(copies ? transfer->exit.call.number == SYS_sendfile && sendfile_waits_for_pipes()
                                : !receives);
    case DESCRIPTOR_SOCKET:
        return transfer_inspect(transfer, &state) ? begin_on_socket(transfer, &state) : REPAIR_NONE;
    case DESCRIPTOR_TERMINAL:
        return transfer_inspect(transfer, &state) ? begin_on_terminal(transfer, &state) : REPAIR_NONE;
    case DESCRIPTOR_GENERATOR:
        return finish_if(!receives); /* a cut read is run again instead */
    case DESCRIPTOR_HIDDEN:
        return receives && !(transfer_flags(transfer) & MSG_WAITALL) ? REPAIR_DOUBTFUL : REPAIR_IMPOSSIBLE;
    default:
        /* A short read from a device is normal. A short write is not, and a second may do harm. */
        return receives ? REPAIR_NONE : REPAIR_IMPOSSIBLE;
    }
}

static bool has_nonblocking_flags(const struct transfer *transfer)
{
    const struct call_exit *exit = &transfer->exit;
    bool takes_flags = exit->call.number == SYS_preadv2 || exit->call.number == SYS_pwritev2;
    return (takes_flags && (exit->call.arguments[5] & RWF_NOWAIT)) ||
           (transfer_flags(transfer) & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE | MSG_WAITFORONE));
}

static bool is_nonblocking(const struct transfer *transfer)
{
    return has_nonblocking_flags(transfer) ||
           !descriptor_may_block(transfer->exit.pid, transfer->exit.tid, transfer_fd(transfer));
}

static enum repair begin_on_descriptor(struct transfer *transfer)
{
    /* Without the descriptor, nothing tells a cut from a count that is short by itself. */
    if (call_lacks_first_argument(&transfer->exit.call))
        return has_nonblocking_flags(transfer) ? REPAIR_NONE : REPAIR_IMPOSSIBLE;
    uint64_t in_pipe = 1;
    bool knows_source =
        transfer->rule->shape != SHAPE_SPLICE || bytes_in_source_pipe(&transfer->exit, &in_pipe);
    if ((knows_source && in_pipe == 0) || is_nonblocking(transfer))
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

/* io_uring_enter() returns how much it submitted, even if its wait was cut. Only the ring shows that. */
static enum repair begin_on_ring(struct transfer *transfer)
{
    const struct call_exit *exit = &transfer->exit;
    unsigned submitted = exit->call.arguments[1], awaited = exit->call.arguments[2];
    uint64_t ready;
    bool timed_out;
    if (exit->result != submitted || awaited == 0 || !(transfer_flags(transfer) & IORING_ENTER_GETEVENTS))
        return REPAIR_NONE;
    if (call_lacks_first_argument(&exit->call))
        return REPAIR_IMPOSSIBLE;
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

/* Whether its descriptor shows that the call was not cut, however much it asked for. */
static bool cannot_be_cut(struct transfer transfer)
{
    transfer.wanted = UINT64_MAX;
    return begin_on_descriptor(&transfer) == REPAIR_NONE;
}

enum repair transfer_begin(struct transfer *transfer, const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    *transfer = (struct transfer){.exit = *exit, .rule = rule};
    if (rule->shape == SHAPE_RING)
        return begin_on_ring(transfer);
    if (exit->result <= 0)
        return REPAIR_NONE;
    /* The copy of its stack has just timed out. Wait for its vector only if the call may have been cut. */
    if (rule->fd_at && rule->shape != SHAPE_BUFFER && timed_task_is_blocked(exit->pid, exit->tid, 0) &&
        cannot_be_cut(*transfer))
        return REPAIR_NONE;
    transfer->wanted = transfer_size(exit);
    if (transfer_is_complete(transfer))
        return REPAIR_NONE;
    if (rule->shape == SHAPE_EVENTS)
        return call_lacks_first_argument(&exit->call)
                   ? REPAIR_IMPOSSIBLE
                   : finish_within_timeout_at(transfer, call_argument(&exit->call, rule->timeout_at));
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

/* Part 3: those further calls, or steps. */

/* The rest of the first iovec that is not yet done. */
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

static void prepare_part(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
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

static bool prepare_remainder(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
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
        prepare_part(transfer, scratch_address, step);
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

static void prepare_poll(struct transfer *transfer, uint64_t scratch_address, struct transfer_step *step)
{
    uint64_t timeout_address =
        transfer->timeout_ns ? scratch_address + offsetof(struct step_data, timeout) : 0;
    transfer->polling = true;
    *step = (struct transfer_step){
        .call = {SYS_ppoll, {scratch_address + offsetof(struct step_data, waited_for), 1, timeout_address}},
        .has_data = true,
        .data.timeout = ns_to_timespec(transfer->timeout_ns),
        .data.waited_for = {.fd = (int)transfer_fd(transfer),
                            .events = transfer->rule->receives ? POLLIN : POLLOUT},
    };
}

/* An io_uring timeout request ends the wait during which it fires, but not one that begins later. So wait for
 * one more completion at a time, and end when one of them is a timeout's. */
static bool prepare_ring_wait(struct transfer *transfer, struct transfer_step *step)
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

enum readiness { READY, NOT_READY, FAILED_OR_CLOSED };

static enum readiness socket_readiness(const struct transfer *transfer)
{
    struct descriptor_state state;
    if (!transfer_inspect(transfer, &state))
        return FAILED_OR_CLOSED;
    if (!transfer->rule->receives) {
        if (state.failed || state.hung_up)
            return FAILED_OR_CLOSED;
        return state.writable ? READY : NOT_READY;
    }
    /* recvmmsg() stores our interruption as the socket's error, and the next call must take it away. */
    if (state.failed && transfer->rule->shape != SHAPE_MESSAGES && (state.local || !state.readable_bytes))
        return FAILED_OR_CLOSED;
    return state.readable || state.failed ? READY : NOT_READY;
}

static enum readiness readiness(const struct transfer *transfer)
{
    if (transfer->descriptor.kind == DESCRIPTOR_SOCKET)
        return socket_readiness(transfer);
    /* Another thread may have closed the descriptor, and opened something else under its number. */
    bool replaced = transfer->rule->fd_at && transfer_identify(transfer).inode != transfer->descriptor.inode;
    return replaced ? FAILED_OR_CLOSED : READY;
}

/* The later messages of sendmmsg() must wait until the one that was cut is through. */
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
    /* This writes a whole word: msg_len, and the padding after it. */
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
        return prepare_ring_wait(transfer, step);
    if (last_message_is_cut(transfer))
        return continue_last_message(transfer, scratch_address, step);
    enum readiness ready = readiness(transfer);
    if (ready == NOT_READY && transfer->polls && !transfer->polled) {
        prepare_poll(transfer, scratch_address, step);
        return true;
    }
    transfer->ended = ready == FAILED_OR_CLOSED || !prepare_remainder(transfer, scratch_address, step);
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
