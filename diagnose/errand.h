/* Calls that can hang in the kernel, as on a target's mmap lock or a dead network mount, are made by a helper
 * process, which is left behind when it does not come back. A thread could keep stakeout from exiting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { ERRAND_SIZE = 16384 };

/* Zeroed at first. The helper is forked when it is first needed. */
struct errand_runner {
    pid_t helper;
    int socket;
    unsigned helpers_lost;
    pid_t stuck_on; /* the subject that cost us the last helper */
};

/* Runs in the helper, on a copy of the data: that must hold no pointers. */
typedef void errand(void *data);

/* Runs `task` and copies its `data`, of at most ERRAND_SIZE bytes, back. False if it hung. Errands about the
 * same process, `subject`, then fail at once, and after a few hangs all do. */
bool errand_run(struct errand_runner *runner, pid_t subject, errand *task, void *data, size_t size);
/* Whether all `size` bytes could be read, through the process's live thread `tid`. */
bool errand_read_memory(struct errand_runner *runner, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                        size_t size);
void errand_runner_end(struct errand_runner *runner);
