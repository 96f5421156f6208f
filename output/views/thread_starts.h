/* _start and its like, which only start a thread and have no time of their own. */
#pragma once

#include "output/format.h"

/* By label: whether a table of functions has no row for it. Programs and --limit 0 get all rows. */
bool *thread_starts_left_out(const struct selection *selection, const struct report_options *options,
                             bool for_people);
