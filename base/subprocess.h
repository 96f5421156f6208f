/* A forked child that answers requests over a socket. It runs code that an untrusted file may crash or hang.
 * It holds none of its parent's descriptors but standard error, ignores the terminal's signals, and is killed
 * when the thread that started it ends. One thread at a time may use these functions. */
#pragma once

#include "base/bytes.h"

#include <sys/types.h>

enum { MESSAGE_MOST_FDS = 2 };

struct subprocess_message {
    unsigned char *body;
    uint32_t size;
    int fds[MESSAGE_MOST_FDS]; /* in the order sent, then -1 */
    size_t received;           /* of the size field and the body */
};

#define NO_MESSAGE ((struct subprocess_message){.fds = {-1, -1}})

static inline struct bytes subprocess_message_body(const struct subprocess_message *message)
{
    return (struct bytes){.at = message->body, .size = message->size};
}

/* Frees the body, and closes the descriptors that are still in `fds`. */
void subprocess_message_clear(struct subprocess_message *message);

/* A zeroed one is not running. */
struct subprocess {
    pid_t pid;
    int socket;
    struct subprocess_message reply; /* as far as it has arrived */
    int cpu;                         /* for cpu_pin_worker() */
};

/* Runs in the child, once for each request. */
typedef void subprocess_handler(void *context, int socket, struct subprocess_message *request);

/* `name` is what ps shows. The child has its own copy of `context`. Fails with errno. */
bool subprocess_start(struct subprocess *child, const char *name, subprocess_handler *handle, void *context);
/* Kills the child, and does not wait for it. */
void subprocess_kill(struct subprocess *child);
/* For a child that has closed its socket: reaps it, and gives the signal that ended it, or 0. */
int subprocess_reap(struct subprocess *child);
/* Waits briefly for all that were killed: a container's first process may never reap an orphan. */
void subprocess_reap_killed(void);

/* Never waits, so a request must be far smaller than a socket's buffer. Fails with errno. */
bool subprocess_request(struct subprocess *child, struct bytes body, const int *fds, size_t fd_count);
/* For the handler. */
void subprocess_reply(int socket, struct bytes body, const int *fds, size_t fd_count);

enum subprocess_status { SUBPROCESS_REPLIED, SUBPROCESS_BUSY, SUBPROCESS_DIED };

/* Waits for a whole reply, which the caller must clear, and must check: the child's memory may be corrupt. */
enum subprocess_status subprocess_await(struct subprocess *child, uint64_t timeout_ns,
                                        struct subprocess_message *reply);

/* Tells a worker of ours that is blocked from one that only waits for a CPU. The letter that ps shows for
 * that thread or process: R, S, D, T, ...; 0 where /proc does not tell. */
char worker_state_letter(pid_t tid);
