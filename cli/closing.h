/* What stderr says after a run: how good the figures are, and what would make them better. */
#pragma once

#include "cli/run.h"

void closing_print(const struct session *session, const struct profile *profile);
