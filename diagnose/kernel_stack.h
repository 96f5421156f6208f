/* Where in the kernel a thread waits. */
#pragma once

#include "diagnose/inquiry.h"

/* Fills the thread's `kernel_stack`, if it waits and the kernel tells. */
void read_kernel_stack(struct inquiry *inquiry, struct examined_thread *thread);

/* Whether a cgroup has frozen the process, whose `status` this is. */
bool is_frozen(pid_t pid, const char *status);
