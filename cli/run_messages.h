/* What stderr says after a run: how good the figures are, and what would make them better. */
#pragma once

#include "cli/run.h"

/* The closing line, and the warnings that follow it. */
void print_run_messages(const struct session *session, const struct profile *profile);
/* Only those of its warnings that say why threads have no stacks. */
void print_missing_stacks(const struct session *session);
/* Names the files that could not be read, and so left stacks truncated or functions without names. */
void print_module_troubles(const struct session *session);
