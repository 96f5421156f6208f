/* The parts of the verdict. Each adds findings, and gives their threads a role, which later parts take into
 * account. */
#pragma once

#include "diagnose/context.h"

/* Deadlocks; and unless `proven_only`, cycles that a timeout or another thread may yet break. */
void find_cycles(struct dump_context *context, bool proven_only);
/* Part of that: signal handlers that wait for a lock of the code that they have interrupted. */
void find_reentered_locks(struct dump_context *context, bool proven_only);
/* "it is in a signal handler, which has interrupted free in ...", for such a thread; or NULL. */
const char *describe_reentry(struct dump_context *context, const struct dump_thread *thread);
/* Locks whose holder is gone. */
void find_abandoned_locks(struct dump_context *context);
void find_stopped_processes(struct dump_context *context);
void find_safepoints(struct dump_context *context);
void find_disk_waits(struct dump_context *context);
void find_queues(struct dump_context *context, const struct dump_samples *sampling);
void find_spins(struct dump_context *context, const struct dump_samples *sampling);
/* Fills the diagnosis's groups, once the threads have their roles. */
void group_by_stack(struct dump_context *context);
/* Says what the threads without a role are doing. Call group_by_stack() first. */
void add_summary(struct dump_context *context);
/* Call find_go_programs() first. */
void describe_goroutines(struct dump_context *context);
/* Whether the thread waits in Go's runtime, and for no goroutine's sake. */
bool is_idle_in_go(const struct session *session, const struct dump_thread *thread);
/* ", but the locks of Go cannot be checked"; or "". Call group_by_stack() first. */
const char *describe_hidden_locks(struct dump_context *context);
