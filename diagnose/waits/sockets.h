/* What a socket is connected to. */
#pragma once

#include "diagnose/inquiry.h"

struct socket_facts {
    const char *words;   /* "tcp 127.0.0.1:5432", "unix /run/app.sock, listening" */
    uint64_t peer_inode; /* of a stream's other end, if that is on this machine; or 0 */
    bool is_network;
};

struct socket_facts socket_examine(struct inquiry *inquiry, const struct examined_thread *thread, int fd,
                                   uint64_t inode);
/* The part of that for a Unix socket. */
struct socket_facts unix_socket_examine(struct inquiry *inquiry, pid_t tid, uint64_t inode);

/* The number of a thread's network namespace, or 0. */
uint64_t network_of(pid_t tid);
