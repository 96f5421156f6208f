/* What a target's file descriptor is, as far as a repair must know. Takes no data or error from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum descriptor_kind {
    DESCRIPTOR_OTHER,
    DESCRIPTOR_HIDDEN, /* we lack the right to look */
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_TERMINAL,
    DESCRIPTOR_GENERATOR, /* /dev/zero, /dev/urandom and their like: reading consumes nothing */
};

struct descriptor_identity {
    enum descriptor_kind kind;
    uint64_t inode;
    bool reopens; /* opening /proc/PID/fd/N gives the same object, without side effects */
};

/* What can be learnt only from our own copy of the descriptor, which pidfd_getfd() gives. */
struct descriptor_state {
    /* We got no copy, as before Linux 5.6. Only `local` can then be trusted, and `stream` if it is true. */
    bool unknown;
    bool stream;
    bool local; /* a Unix socket */
    bool readable, writable, failed, hung_up;
    uint64_t readable_bytes;
    uint64_t least_bytes; /* how many a read waits for: SO_RCVLOWAT or VMIN */
    uint64_t receive_timeout_ns, send_timeout_ns;
};

struct descriptor_identity descriptor_identify(pid_t pid, pid_t tid, uint64_t fd);
/* False if it has O_NONBLOCK, or is closed. True where we lack the right to look. */
bool descriptor_may_block(pid_t pid, pid_t tid, uint64_t fd);
/* For the reading end of a pipe, a socket or a terminal. Fails if `fd` is no longer the one identified. */
bool descriptor_inspect(pid_t pid, pid_t tid, uint64_t fd, struct descriptor_identity identity,
                        struct descriptor_state *state);
