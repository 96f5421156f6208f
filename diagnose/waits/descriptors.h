/* What a target's descriptor is. */
#pragma once

#include "diagnose/context.h"

struct descriptor {
    const char *link; /* as /proc has it: not printable */
    const char *text; /* "pipe", "tcp 127.0.0.1:5432", a path */
    uint64_t inode;   /* 0 if unknown */
    uint64_t peer_inode;
    bool is_pipe, is_named, is_network;
};

/* NULL for one that is not open. Lasts as long as the diagnosis. */
const struct descriptor *descriptor_examine(struct dump_context *context, const struct dump_thread *thread,
                                            int fd);
/* "fd 7 (tcp 127.0.0.1:5432)" */
const char *describe_descriptor(struct dump_context *context, const struct dump_thread *thread, int fd);
