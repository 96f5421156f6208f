/* A process in which no thread is left that could end a wait. In the graph of waits, that is a cycle with a
 * member that waits for any thread of its own process. */
#pragma once

#include "diagnose/context.h"
#include "diagnose/wait_graph.h"

/* Such a member, or NULL. */
const struct dump_thread *thread_without_holder(const struct diagnosis *diagnosis, const struct cycle *cycle);
/* A signal whose handler could end a wait without a holder, in a thread that could then break the cycle; or
 * 0. */
int find_releasing_signal(struct dump_context *context, const struct cycle *cycle);
/* For a cycle that has such a member. Reports nothing for a process that seems to be idle on purpose. */
void report_stuck_process(struct dump_context *context, const struct cycle *cycle);
