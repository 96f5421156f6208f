/* A child of the sampler that parses modules' files for it, and so takes the crash or the wait that one of
 * them may cause. It is killed when the thread that started it ends. */
#pragma once

#include "unwind/site_reader.h"

#include <sys/types.h>

/* A zeroed one is not running. */
struct site_worker {
    pid_t pid;
    int socket;
    bool is_late; /* it still owes an answer that nobody waits for */
};

enum worker_reply {
    WORKER_ANSWERED,
    WORKER_LATE,
    WORKER_DIED,
    WORKER_UNREACHABLE, /* too many of this user's descriptors are in transit */
};

bool site_worker_start(struct site_worker *worker);
/* Kills it, and gives the pid that is left to be waited for. */
pid_t site_worker_stop(struct site_worker *worker);

/* `sends_file` is needed the first time that this worker is asked about `fd`. Waits for less than a second
 * while the worker is blocked, and not at all if it is late already. */
enum worker_reply site_worker_ask(struct site_worker *worker, int fd, bool sends_file,
                                  struct site_query query, struct site_answer *answer);
/* Has it close its copy of `fd`. Does not wait. */
void site_worker_forget(struct site_worker *worker, int fd);
