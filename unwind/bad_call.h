/* A call through a bad pointer leaves the pc where there is no code, and so no rule. */
#pragma once

#include "unwind/walk.h"

/* Whether the walk stands at such a pc, in the leaf or under a signal frame; `rule` then leads to the caller.
 * Only a core tells that for sure: in a live process, code may have been unmapped since the snapshot. */
bool find_bad_call(const struct walk_state *state, struct unwind_rule *rule);
