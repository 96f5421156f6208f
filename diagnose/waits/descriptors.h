/* Waits on a descriptor: what it refers to, and who has the other end of a pipe or a socket. */
#pragma once

#include "diagnose/waits/open_file_search.h"

struct described_file {
    const char *text; /* "pipe", "tcp 127.0.0.1:5432", a path */
    enum open_file_kind kind;
    struct file_key key;
    uint64_t inode;      /* 0 if unknown */
    uint64_t peer_inode; /* of a stream socket's other end, if that is on this machine; or 0 */
    bool is_network;
};

/* NULL if `fd` is not open. Lasts as long as the diagnosis. */
const struct described_file *describe_file(struct dump_context *context, const struct dump_thread *thread,
                                           int fd);
/* "fd 7 (tcp 127.0.0.1:5432)" */
const char *describe_descriptor(struct dump_context *context, const struct dump_thread *thread, int fd);

void examine_descriptor(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
