#include "diagnose/waits/descriptors.h"

#include "diagnose/dump_threads.h"
#include "diagnose/waits/sockets.h"

#include <fcntl.h>

const struct described_file *describe_file(struct dump_context *context, const struct dump_thread *thread,
                                           int fd)
{
    struct cache_key key = {"descriptor", (uint64_t)thread->pid, (uint64_t)fd};
    const struct described_file *known = cache_find(context, key);
    struct open_file file;
    if (known || !context->target->identify_descriptor(context->target, thread->pid, thread->tid, fd, &file))
        return known;
    struct described_file described = {
        .kind = file.kind, .key = file_key_of(context, &file), .inode = file.inode};
    if (file.kind == OPEN_FILE_SOCKET) {
        struct socket_facts socket = describe_socket(context, thread->tid, &file);
        described.text = socket.text;
        described.peer_inode = socket.peer_inode;
        described.is_network = socket.is_network;
    } else if (file.kind == OPEN_FILE_PIPE) {
        described.text = "pipe";
    } else {
        described.text =
            context_format(context, "%s%s", file.kind == OPEN_FILE_FIFO ? "fifo " : "", file.name);
    }
    return cache_store(context, key, &described, sizeof described);
}

const char *describe_descriptor(struct dump_context *context, const struct dump_thread *thread, int fd)
{
    const struct described_file *file = describe_file(context, thread, fd);
    if (context->target->core)
        return context_format(context, "fd %d", fd);
    return context_format(context, "fd %d (%s)", fd, file ? file->text : "closed");
}

struct pipe_end {
    uint64_t inode;
    uint64_t unwanted_mode;
};

static bool is_pipe_end(const struct descriptor_info *info, const void *wanted)
{
    const struct pipe_end *end = wanted;
    bool is_same = !info->inode || info->inode == end->inode;
    return is_same && !(info->flags & O_PATH) && (info->flags & O_ACCMODE) != end->unwanted_mode;
}

struct other_end {
    const pid_t *pids;
    bool complete;
};

static const struct other_end *find_other_end(struct dump_context *context, const struct described_file *file,
                                              bool reads)
{
    struct cache_key key = {"other end", (uintptr_t)file, reads};
    const struct other_end *known = cache_find(context, key);
    if (known)
        return known;
    struct other_end end = {0};
    struct pipe_end wanted = {file->inode, reads ? O_RDONLY : O_WRONLY};
    struct file_key peer = {.inode = file->peer_inode, .is_socket = true};
    end.pids = file->peer_inode
                   ? processes_with_open(context, peer, NULL, NULL, &end.complete)
                   : processes_with_open(context, file->key, is_pipe_end, &wanted, &end.complete);
    return cache_store(context, key, &end, sizeof end);
}

/* A signal handler that writes to the process's own pipe is a common way to wake a reader. */
static bool may_signal_itself(struct dump_context *context, const struct dump_thread *thread,
                              const struct wait *wait)
{
    const uint64_t kept_by_libc = UINT64_C(7) << 31; /* signals 32 to 34 */
    for (size_t i = 0; i < wait->peer_count; i++)
        if (wait->peers[i] == thread->pid)
            return dump_process_get(context, thread->pid)->caught_signals & ~kept_by_libc;
    return false;
}

void examine_descriptor(struct dump_context *context, const struct dump_thread *thread, struct wait *wait)
{
    wait->fd = (int)thread->call.arguments[0];
    wait->text =
        context_format(context, "%s on %s", wait->call, describe_descriptor(context, thread, wait->fd));
    const struct described_file *file = describe_file(context, thread, wait->fd);
    if (!file)
        return;
    wait->object = file->text;
    bool is_pipe = file->kind == OPEN_FILE_PIPE || file->kind == OPEN_FILE_FIFO;
    if (!wait_can_name_others(wait->kind) || !(is_pipe || file->peer_inode))
        return;
    const struct other_end *end = find_other_end(context, file, wait->kind == WAIT_READ);
    wait_set_peers(wait, end->pids);
    /* Anyone may yet open a FIFO and write to it. */
    wait->open_ended =
        !end->complete || (wait->kind == WAIT_READ &&
                           (file->kind == OPEN_FILE_FIFO || may_signal_itself(context, thread, wait)));
    wait->on_socket = !is_pipe;
    wait->may_lag = file->is_network;
    if (wait->peer_count == 1 && wait->peers[0] == thread->pid)
        wait->text = context_format(context, "%s, other end in the same process", wait->text);
    else if (wait->peer_count > 0)
        wait->text = context_format(context, "%s, other end in %s", wait->text,
                                    describe_processes(context, wait->peers, wait->peer_count));
}
