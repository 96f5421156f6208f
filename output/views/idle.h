/* Idle threads, grouped by where they wait: text output shows this in place of their rows. */
#pragma once

#include "output/table.h"

/* Already shaped. `left_out`: the tables above it lack these threads. */
struct table *idle_table(const struct selection *selection, const struct report_options *options,
                         bool left_out);
