/* What the options of watch must have in common. */
#pragma once

#include "cli/options.h"

/* Also fills in the defaults. */
bool check_watch(struct options *options, struct error *err);
