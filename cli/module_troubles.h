/* Tells the user of the files that cost a run stacks or names. */
#pragma once

#include "sampler/session.h"

void module_troubles_print(const struct session *session);
