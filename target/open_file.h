/* What a process's descriptors refer to: files, pipes and sockets, and the locks on files. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

enum open_file_kind {
    OPEN_FILE_PATH,
    OPEN_FILE_FIFO, /* a pipe that has a path */
    OPEN_FILE_PIPE,
    OPEN_FILE_SOCKET,
    OPEN_FILE_ANONYMOUS,
};

enum socket_protocol { SOCKET_OTHER, SOCKET_UNIX, SOCKET_TCP, SOCKET_UDP };

struct open_file {
    enum open_file_kind kind;
    enum socket_protocol protocol;
    uint64_t inode; /* 0 if unknown */
    /* Untrusted. A path; an anonymous file's type, as "eventfd"; a socket's protocol, as "netlink"; or "". */
    char name[PATH_MAX];
};

/* `tid` is the thread through which `fd` can be asked about. Of `file`, only what is cheap is known: a FIFO
 * counts as a path, a path has no inode, and a socket no protocol. */
typedef void descriptor_visitor(void *context, pid_t tid, int fd, const struct open_file *file);

enum file_lock_kind { FILE_LOCK_LEASE, FILE_LOCK_FLOCK, FILE_LOCK_POSIX, FILE_LOCK_OFD };

struct file_lock {
    enum file_lock_kind kind;
    pid_t pid; /* that took it, or waits for it; -1 for FILE_LOCK_OFD */
    uint64_t device, inode;
    uint64_t first, last; /* bytes */
    bool is_exclusive;
    bool is_waiting; /* a request, not yet granted */
};

struct descriptor_info {
    uint64_t position, flags, mount_id;
    uint64_t inode;          /* 0 before Linux 5.14 */
    struct file_lock *locks; /* held through this descriptor */
    size_t lock_count;
    pid_t pidfd_pid;
    int *epoll_fds; /* that it watches */
    size_t epoll_count;
    bool is_ring; /* io_uring, on a kernel that shows the next two */
    uint64_t ring_completions;
    bool ring_timed_out; /* one of those completions is a timeout's */
};

static inline void descriptor_info_clear(struct descriptor_info *info)
{
    free(info->locks);
    free(info->epoll_fds);
}

struct socket_entry {
    uint64_t inode;
    uint64_t peer_inode; /* of a Unix socket, or 0 */
    /* "127.0.0.1:5432", "/run/app.sock", "@abstract"; untrusted. NULL where it has none. A Unix socket has no
     * remote address but its peer's. */
    const char *local, *remote;
    bool is_stream, is_listening, is_connecting;
};

/* The entry is borrowed for the call. */
typedef void socket_visitor(void *context, const struct socket_entry *socket);
