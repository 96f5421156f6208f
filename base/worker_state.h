/* Tells a worker of ours that is blocked from one that only waits for a CPU. */
#pragma once

#include <sys/types.h>

/* The letter that ps shows for that thread or process: R, S, D, T, ...; 0 where /proc does not tell. */
char worker_state_letter(pid_t tid);
