/* What a socket is connected to. */
#pragma once

#include "diagnose/context.h"

struct socket_facts {
    const char *text;    /* "tcp 127.0.0.1:5432", "unix /run/app.sock, listening" */
    uint64_t peer_inode; /* of a stream's other end, if that is on this machine; or 0 */
    bool is_network;
};

struct socket_facts socket_examine(struct dump_context *context, const struct dump_thread *thread, int fd,
                                   uint64_t inode);
/* The part of that for a Unix socket. */
struct socket_facts unix_socket_examine(struct dump_context *context, pid_t tid, uint64_t inode);

/* The number of a thread's network namespace, or 0. */
uint64_t network_of(pid_t tid);
