/* What one of a target's descriptors is, as far as a repair must know. Consumes nothing from it. */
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
    bool reopens; /* opening it again gives the same object, and changes nothing */
};

/* What only a copy of the descriptor tells. */
struct descriptor_state {
    /* No copy could be had, as before Linux 5.6. Only `local` is then sure, and `stream` where it is set. */
    bool unknown;
    bool stream, local;
    bool readable, writable, failed, hung_up;
    uint64_t readable_bytes;
    uint64_t least_bytes; /* that a read waits for: SO_RCVLOWAT or VMIN */
    uint64_t receive_timeout_ns, send_timeout_ns;
};

struct descriptor_identity descriptor_identify(pid_t pid, pid_t tid, uint64_t fd);
/* True also where that cannot be told. */
bool descriptor_may_block(pid_t pid, pid_t tid, uint64_t fd);
/* For a Unix socket whose state is unknown. Reads the list of all of them. */
bool descriptor_is_unix_stream(pid_t tid, struct descriptor_identity identity);
/* For the reading end of a pipe, a socket or a terminal. Fails if `fd` is no longer the one identified. */
bool descriptor_inspect(pid_t pid, pid_t tid, uint64_t fd, struct descriptor_identity identity,
                        struct descriptor_state *state);
