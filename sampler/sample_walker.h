/* Where attach/ meets unwind/: takes snapshots of the right size, walks them, and sends the observations. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/channel.h"

struct site_service;

struct walker *walker_create(struct outbox *outbox, struct site_service *sites);

/* For stoppers. Each makes `dispatch`, whose registers are set, a DISPATCH_SNAPSHOT or a DISPATCH_WALKED. */
void walker_copy_stack(struct dispatch *dispatch);
/* For a held thread. Reads no file and waits for no lock. With `in_place` it is walked through ptrace, if
 * earlier walks have prepared the way. ptrace waits for the mmap lock, so no thread of the process may run.
 */
void walker_capture(struct walker *walker, struct dispatch *dispatch, bool in_place);

/* For the main loop. */
void walker_add_process(struct walker *walker, struct watched_process *process, pid_t live_tid);
void walker_remove_process(struct walker *walker, struct watched_process *process);
void walker_close_idle_modules(struct walker *walker);
/* Like walker_copy_stack(), for up to MOST_BATCHED_STACKS new threads of one process. If that times out, they
 * are left as they were, and their walks read the stacks. */
void walker_copy_stacks(struct dispatch *dispatches, size_t count);
/* Walks the dispatch if need be, and sends its observation. */
void walker_report(struct walker *walker, const struct dispatch *dispatch);
