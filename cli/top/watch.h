/* The live display, from the first sample to the last. */
#pragma once

#include "cli/run.h"

/* Returns when the user quits, a signal arrives or the run ends, with the terminal restored. */
bool top_watch(struct live_run *run, const struct options *options, struct error *err);

/* Brings the verdict in the run's profile up to date. */
void top_look_for_hang(struct live_run *run);
