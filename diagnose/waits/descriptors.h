/* What a target's descriptor is. */
#pragma once

#include "diagnose/inquiry.h"

struct descriptor {
    const char *link;  /* as /proc has it: not printable */
    const char *words; /* "pipe", "tcp 127.0.0.1:5432", a path */
    uint64_t inode;    /* 0 if unknown */
    uint64_t peer_inode;
    bool is_pipe, is_named, is_network;
};

/* NULL for one that is not open. Lasts as long as the diagnosis. */
const struct descriptor *descriptor_examine(struct inquiry *inquiry, const struct examined_thread *thread,
                                            int fd);
/* "fd 7 (tcp 127.0.0.1:5432)" */
const char *descriptor_words(struct inquiry *inquiry, const struct examined_thread *thread, int fd);
