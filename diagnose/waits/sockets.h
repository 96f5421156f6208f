/* What a socket is connected to. */
#pragma once

#include "diagnose/context.h"

struct socket_facts {
    const char *text;    /* "tcp 127.0.0.1:5432", "unix /run/app.sock, listening" */
    uint64_t peer_inode; /* of a stream's other end, if that is on this machine; or 0 */
    bool is_network;
};

/* `tid` is a thread that has it open. */
struct socket_facts describe_socket(struct dump_context *context, pid_t tid, const struct open_file *file);
