/* The frames that only --native shows. */
#pragma once

#include "aggregate/selection.h"

bool profile_has_interpreter(const struct profile *profile);
bool label_is_listed(const struct selection *selection, uint32_t label);
/* By level, or NULL where there are none. The caller frees it. */
bool *find_interpreter_frames(const struct profile *profile, const struct stack *stack);
