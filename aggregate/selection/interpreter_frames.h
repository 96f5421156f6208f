/* The frames that only --native shows. */
#pragma once

#include "aggregate/profile.h"

bool profile_has_python(const struct profile *profile);
/* By level, or NULL where there are none. The caller frees it. */
bool *find_interpreter_frames(const struct profile *profile, const struct stack *stack);
