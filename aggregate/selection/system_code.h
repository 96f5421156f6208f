/* Tells the user's own code from that of system libraries and headers. */
#pragma once

#include "aggregate/profile.h"

/* By function id; the caller frees the array. */
bool *find_system_functions(const struct profile *profile);

/* True for a shared object, false for a program. */
bool module_is_library(const struct profile_module *module);
bool module_is_system(const struct profile_module *module);
