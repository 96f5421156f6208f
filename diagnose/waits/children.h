/* Waits for a child process. */
#pragma once

#include "diagnose/context.h"

void examine_child(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);

/* Ends with 0. Includes the processes that it traces, since it can wait for those too. */
const pid_t *children_of(struct dump_context *context, pid_t pid);
