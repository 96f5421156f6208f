/* The front's end of the socket: whole messages, and the descriptors that came with them. */
#pragma once

#include "sampler/wire.h"

struct fd_pair {
    int fds[WIRE_MOST_FDS];
};

struct inbox {
    int socket;
    char *bytes;
    size_t taken, used, capacity;
    struct fd_pair *pairs;
    size_t pair_count;
};

struct wire_message {
    enum wire_type type;
    const void *body; /* until the next inbox_receive() */
    size_t size;
};

enum inbox_status { INBOX_RECEIVED, INBOX_EMPTY, INBOX_CLOSED };

/* Does not wait. */
enum inbox_status inbox_receive(struct inbox *inbox);
bool inbox_next(struct inbox *inbox, struct wire_message *message);
/* Those of the next module that has any, which are then the caller's; -1 where we had no room for one. */
struct fd_pair inbox_take_fds(struct inbox *inbox);
void inbox_close(struct inbox *inbox);
