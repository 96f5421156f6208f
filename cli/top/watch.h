/* The live display, from the first sample to the last. */
#pragma once

#include "cli/run.h"

/* Returns when the user quits, a signal arrives or the run ends, with the terminal restored. */
bool top_watch(struct live_run *run, const struct options *options, struct error *err);
