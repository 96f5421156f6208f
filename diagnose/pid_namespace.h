/* Ids across PID namespaces. A lock or a call's argument holds an *inner* id, as its own process knows it.
 * Ours differ for a target in a container. */
#pragma once

#include "diagnose/context.h"

/* Our id for the live thread of process `pid` that has this inner id, or 0. */
pid_t thread_by_inner_id(struct dump_context *context, pid_t pid, pid_t inner_tid);
/* The process in the same PID namespace as `neighbour` that has a live thread with this inner id, or 0. */
pid_t process_by_inner_id(struct dump_context *context, pid_t neighbour, pid_t inner_tid);

/* The thread's id in the namespace that many levels below ours. 0 if the process has no such thread, or it
 * has exited. */
pid_t live_thread_id(struct dump_context *context, pid_t pid, pid_t tid, unsigned depth);
