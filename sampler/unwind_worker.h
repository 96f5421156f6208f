/* A child of the sampler that parses modules' files for it, and so takes the crash or the wait that one of
 * them may cause. It is killed when the thread that started it ends. */
#pragma once

#include "unwind/rule_reader.h"

#include <sys/types.h>

/* A zeroed one is not running. */
struct unwind_worker {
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

bool unwind_worker_start(struct unwind_worker *worker);
/* Kills it, and gives the pid that is left to be waited for. */
pid_t unwind_worker_stop(struct unwind_worker *worker);

/* `sends_file` is needed the first time that this worker is asked about `fd`. Waits for less than a second
 * while the worker is blocked, and not at all if it is late already. */
enum worker_reply unwind_worker_ask(struct unwind_worker *worker, int fd, bool sends_file,
                                    struct rule_query query, struct rule_answer *answer);
/* Has it close its copy of `fd`. Does not wait. */
void unwind_worker_forget(struct unwind_worker *worker, int fd);
