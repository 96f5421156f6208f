/* The outcome of --fail-above, on standard error. */
#pragma once

#include "aggregate/comparison/gate.h"
#include "cli/options.h"

/* Returns the exit status. */
int gate_message(const struct gate *gate, const struct options *options);
