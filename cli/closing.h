/* What stderr says after a run: how good the figures are, and what would make them better. */
#pragma once

#include "cli/run.h"

void closing_print(const struct session *session, const struct profile *profile);
/* The part of that which says why threads went without stacks. */
void closing_print_gaps(const struct session *session);
