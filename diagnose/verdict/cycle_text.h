/* Words a cycle of waits as a finding. */
#pragma once

#include "diagnose/context.h"
#include "diagnose/wait_graph.h"

/* Those of the graph's nodes that are threads. The caller clears the group. */
struct thread_group threads_among(const struct diagnosis *diagnosis, const uint32_t *nodes, size_t count);

/* Also gives its threads their roles. */
void report_cycle(struct dump_context *context, const struct cycle *cycle, enum finding_kind kind);

/* Names those of the nodes that have no role yet as stuck behind the finding's threads. */
void report_behind(struct dump_context *context, struct finding *finding, const uint32_t *nodes,
                   size_t count);
