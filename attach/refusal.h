/* Whether a process can be sampled and, if not, the real cause and its cure. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Takes the id of a process or of one of its threads, and gives the process's. Stops and wakes nothing.
 * A process whose main thread has exited is accepted while another thread lives. */
bool attach_check(pid_t id, pid_t *pid, struct error *err);
