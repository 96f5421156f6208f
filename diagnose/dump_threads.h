/* The processes and threads in a diagnosis: the session's, and others that those wait for. */
#pragma once

#include "diagnose/context.h"

/* Adds the session's live threads. `sampling` may be NULL. */
void dump_add_session_threads(struct dump_context *context, const struct dump_samples *sampling);
/* Adds what the session lacks of a process that the user named. Only before any wait is examined. */
void dump_add_target(struct dump_context *context, pid_t id);
/* Adds the process's threads that are missing, without stacks, unless the diagnosis has too many. */
void dump_add_threads_of(struct dump_context *context, pid_t pid);

/* The index of a thread that has been added, or NO_ID. */
uint32_t dump_thread_index(const struct dump_context *context, pid_t tid);
/* Fills the thread's `kernel_stack`, if it waits and the kernel tells. */
void dump_thread_read_kernel_stack(struct dump_context *context, struct dump_thread *thread);

/* Never NULL: a process that has gone has no name and no threads. */
struct dump_process *dump_process_get(struct dump_context *context, pid_t pid);
/* "4130 (gzip), 4131 (tee) and 7 more" */
const char *describe_processes(struct dump_context *context, const pid_t *pids, size_t count);
