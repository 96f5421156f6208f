/* Where in the kernel a thread waits. */
#pragma once

#include "diagnose/context.h"

/* Fills the thread's `kernel_stack`, if it waits and the kernel tells. */
void read_kernel_stack(struct dump_context *context, struct dump_thread *thread);

/* Whether a cgroup has frozen the process, whose `status` this is. */
bool is_frozen(pid_t pid, const char *status);
