#include "diagnose/waits/descriptors.h"

#include "base/compat.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/waits/examine.h"
#include "diagnose/waits/open_file_search.h"
#include "diagnose/waits/sockets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

struct stat_request {
    char path[64];
    struct statx status;
};

/* A timed task: not every network file system honours AT_STATX_DONT_SYNC. */
static void stat_descriptor(void *data)
{
    struct stat_request *request = data;
    statx(AT_FDCWD, request->path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &request->status);
}

static void examine_file(struct dump_context *context, const struct dump_thread *thread, int fd,
                         struct descriptor *file)
{
    struct stat_request request = {0};
    snprintf(request.path, sizeof request.path, "/proc/%d/fd/%d", thread->tid, fd);
    /* A dead mount says nothing about the process's memory: the subject is not its pid. */
    inquiry_run_timed(context, -thread->pid, stat_descriptor, &request, sizeof request);
    file->inode = request.status.stx_ino;
    file->is_named = true;
    file->is_pipe = S_ISFIFO(request.status.stx_mode);
    file->text = context_format(context, "%s%s", file->is_pipe ? "fifo " : "", file->link);
}

const struct descriptor *descriptor_examine(struct dump_context *context, const struct dump_thread *thread,
                                            int fd)
{
    struct cache_key key = {"descriptor", (uint64_t)thread->pid, (uint64_t)fd};
    const struct descriptor *known = cache_find(context, key);
    SCOPED(free_memory) char *link = known ? NULL : proc_read_link("%d/fd/%d", thread->tid, fd);
    if (!link)
        return known;
    struct descriptor file = {.link = context_keep(context, link, strlen(link))};
    if (*link == '/') {
        examine_file(context, thread, fd, &file);
    } else if (sscanf(link, "pipe:[%" SCNu64, &file.inode) == 1) {
        file.is_pipe = true;
        file.text = "pipe";
    } else if (sscanf(link, "socket:[%" SCNu64, &file.inode) == 1) {
        struct socket_facts socket = socket_examine(context, thread, fd, file.inode);
        file.text = socket.text;
        file.peer_inode = socket.peer_inode;
        file.is_network = socket.is_network;
    } else {
        /* "anon_inode:[eventfd]", "anon_inode:inotify" */
        const char *type = text_starts_with(link, "anon_inode:") ? strchr(link, ':') + 1 : link;
        type += *type == '[';
        file.text = context_format(context, "%.*s", (int)strcspn(type, "]"), type);
    }
    return cache_store(context, key, &file, sizeof file);
}

const char *describe_descriptor(struct dump_context *context, const struct dump_thread *thread, int fd)
{
    const struct descriptor *file = descriptor_examine(context, thread, fd);
    return context_format(context, "fd %d (%s)", fd, file ? file->text : "closed");
}

struct pipe_end {
    uint64_t inode;
    uint64_t unwanted_mode;
};

static bool is_pipe_end(const char *info, const void *wanted)
{
    const struct pipe_end *end = wanted;
    uint64_t flags = proc_number(info, "flags", 8);
    /* Linux gives the inode here since 5.14. */
    bool is_same = !proc_field(info, "ino") || proc_number(info, "ino", 10) == end->inode;
    return is_same && !(flags & O_PATH) && (flags & O_ACCMODE) != end->unwanted_mode;
}

struct other_end {
    const pid_t *pids;
    bool complete;
};

static const struct other_end *find_other_end(struct dump_context *context, const struct descriptor *file,
                                              bool reads)
{
    struct cache_key key = {"other end", (uintptr_t)file, reads};
    const struct other_end *known = cache_find(context, key);
    if (known)
        return known;
    struct other_end end = {0};
    struct pipe_end wanted = {file->inode, reads ? O_RDONLY : O_WRONLY};
    SCOPED(free_memory) char *peer = text_format("socket:[%" PRIu64 "]", file->peer_inode);
    end.pids = file->is_pipe ? processes_with_open(context, file->link, is_pipe_end, &wanted, &end.complete)
                             : processes_with_open(context, peer, NULL, NULL, &end.complete);
    return cache_store(context, key, &end, sizeof end);
}

/* A signal handler that writes to the process's own pipe is a common way to wake a reader. */
static bool may_signal_itself(struct dump_context *context, const struct dump_thread *thread,
                              const struct wait *wait)
{
    const uint64_t kept_by_libc = UINT64_C(7) << 31;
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
    const struct descriptor *file = descriptor_examine(context, thread, wait->fd);
    if (!file)
        return;
    wait->object = file->text;
    if (!wait_can_name_others(wait->kind) || !(file->is_pipe || file->peer_inode))
        return;
    const struct other_end *end = find_other_end(context, file, wait->kind == WAIT_READ);
    wait_set_peers(wait, end->pids);
    /* Anyone may yet open a FIFO and write to it. */
    wait->open_ended = !end->complete || (wait->kind == WAIT_READ &&
                                          (file->is_named || may_signal_itself(context, thread, wait)));
    wait->on_socket = !file->is_pipe;
    wait->lags = file->is_network;
    if (wait->peer_count == 1 && wait->peers[0] == thread->pid)
        wait->text = context_format(context, "%s, other end in the same process", wait->text);
    else if (wait->peer_count > 0)
        wait->text = context_format(context, "%s, other end in %s", wait->text,
                                    describe_processes(context, wait->peers, wait->peer_count));
}
