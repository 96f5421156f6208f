/* --name, at the start of a run. */
#pragma once

#include "cli/options.h"

/* Adds the processes that match to the options' pids, and tells of those that we may not attach to. Fails
 * where that leaves none; but watch waits for a process that is not there yet. */
bool add_named_targets(struct options *options, struct error *err);
