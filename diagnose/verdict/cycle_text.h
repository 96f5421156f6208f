/* Words a cycle of waits as a finding. */
#pragma once

#include "diagnose/context.h"
#include "diagnose/wait_graph.h"

/* Those of the graph's nodes that are threads. The caller clears the group. */
struct thread_group threads_among(const struct diagnosis *diagnosis, const uint32_t *nodes, size_t count);

/* Also gives its threads their roles. */
void report_cycle(struct dump_context *context, const struct cycle *cycle, enum finding_kind kind);

/* A member that waits for any thread of its own process, or NULL. */
const struct dump_thread *thread_without_holder(const struct diagnosis *diagnosis, const struct cycle *cycle);
/* For a cycle that has such a member. Reports nothing for a process that seems to be idle on purpose. */
void report_stuck_process(struct dump_context *context, const struct cycle *cycle);
