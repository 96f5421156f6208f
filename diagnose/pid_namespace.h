/* Ids across PID namespaces. A lock or a call's argument holds an id as its own process knows it; ours differ
 * for a target in a container. */
#pragma once

#include "diagnose/context.h"

/* From a `status` file, which may be NULL: how many PID namespaces below ours the thread lives. */
unsigned namespace_depth(const char *status);
/* From a `status` file: the thread's id in the namespace at that depth, or 0. */
pid_t id_at_depth(const char *status, unsigned depth);

/* Our id for the live thread of process `pid` that is called `inner_tid` at that depth, or 0. */
pid_t thread_by_inner_id(struct dump_context *context, pid_t pid, pid_t inner_tid);
/* The process in the same PID namespace as `neighbour` that has a live thread called `inner_tid`, or 0. */
pid_t process_by_inner_id(struct dump_context *context, pid_t neighbour, pid_t inner_tid);

/* Ends with 0. Includes the processes that it traces, since it can wait for those too. */
const pid_t *children_of(struct dump_context *context, pid_t pid);
