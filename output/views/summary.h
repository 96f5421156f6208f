#pragma once

#include "aggregate/summary.h"
#include "output/table.h"

/* The few lines above the default table. `active` is `selection` without its idle threads. */
struct table *summary_brief(const struct selection *selection, const struct selection *active);

/* "redis-server (pid 4121)", or "nginx (pid 80) and 4 more processes". Lives as long as the table. */
const char *summary_target(struct table *table, const struct selection *selection);
/* "shop (pid 4121)", or only the name of a row that stands for many. */
const char *summary_process(struct table *table, const struct profile_process *process);
/* "0% truncated", or "100% truncated by CPU time (4.6% by wall time)". The caller frees it. */
char *summary_truncation(const struct stack_quality *quality);
