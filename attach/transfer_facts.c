#include "attach/transfer_facts.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/memory.h"
#include "base/scope.h"
#include "target/live/memory.h"

#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

enum { LARGEST_TRANSFER = 0x7ffff000 }; /* the kernel's MAX_RW_COUNT */

bool exit_read(const struct call_exit *exit, uint64_t address, void *buffer, size_t size)
{
    /* The thread is held meanwhile, but giving up early would leave its call cut. */
    return memory_read_within(NS_PER_S, exit->pid, exit->tid, address, buffer, size) == size;
}

struct msghdr exit_message(const struct call_exit *exit)
{
    struct msghdr message;
    return exit_read(exit, exit->call.arguments[1], &message, sizeof message) ? message : (struct msghdr){0};
}

struct iovec *exit_parts(const struct call_exit *exit, size_t *count)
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

uint64_t transfer_flags(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->flags_at);
}

uint64_t transfer_fd(const struct transfer *transfer)
{
    return call_argument(&transfer->exit.call, transfer->rule->fd_at);
}

uint64_t transfer_done(const struct transfer *transfer)
{
    return (uint64_t)transfer->exit.result;
}

uint64_t last_message_address(const struct transfer *transfer)
{
    return transfer->exit.call.arguments[1] + (transfer_done(transfer) - 1) * sizeof(struct mmsghdr);
}

struct call_exit last_message_exit(const struct transfer *transfer)
{
    struct call_exit exit = transfer->exit;
    struct mmsghdr message = {0};
    exit_read(&exit, last_message_address(transfer), &message, sizeof message);
    exit.call = (struct syscall_entry){
        SYS_sendmsg, {transfer_fd(transfer), last_message_address(transfer), transfer_flags(transfer)}};
    exit.result = message.msg_len;
    return exit;
}

bool last_message_is_cut(const struct transfer *transfer)
{
    if (transfer->exit.call.number != SYS_sendmmsg)
        return false;
    struct call_exit exit = last_message_exit(transfer);
    return (uint64_t)exit.result < transfer_size(&exit);
}

bool transfer_is_complete(const struct transfer *transfer)
{
    return transfer_done(transfer) >= transfer->wanted && !last_message_is_cut(transfer);
}

struct descriptor transfer_identify(const struct transfer *transfer)
{
    return descriptor_identify(transfer->exit.pid, transfer->exit.tid, transfer_fd(transfer));
}

bool bytes_in_source_pipe(const struct call_exit *exit, uint64_t *bytes)
{
    uint64_t fd = exit->call.arguments[0];
    struct descriptor source = descriptor_identify(exit->pid, exit->tid, fd);
    struct channel channel = {0};
    if (source.kind == DESCRIPTOR_PIPE)
        descriptor_inspect(exit->pid, exit->tid, fd, source, &channel);
    *bytes = channel.readable_bytes;
    return !channel.unknown;
}

bool ring_completions(const struct call_exit *exit, uint64_t *count, bool *timed_out)
{
    /* Such a ring has no descriptor to ask. */
    if (exit->call.arguments[3] & IORING_ENTER_REGISTERED_RING)
        return false;
    SCOPED(free_memory) char *info = proc_read("%d/fdinfo/%d", exit->tid, (int)exit->call.arguments[0]);
    *count = proc_number(info, "CQEs", 10);
    *timed_out = info && strstr(info, "res:-62,");
    return proc_field(info, "CQEs");
}

bool transfer_inspect(const struct transfer *transfer, struct channel *channel)
{
    return descriptor_inspect(transfer->exit.pid, transfer->exit.tid, transfer_fd(transfer),
                              transfer->descriptor, channel);
}
