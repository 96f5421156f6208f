/* Tells the user's own code from that of system libraries and headers. */
#pragma once

#include "aggregate/profile.h"

/* By function id; the caller frees the array. */
bool *find_system_functions(const struct profile *profile);

/* True for a shared object, false for a program. */
bool module_is_library(const struct profile_module *module);
bool module_is_system(const struct profile_module *module);
/* By function: where it is declared, or else the file of one of its lines, or NULL. Some compilers give only
 * lines, as ocamlopt does, and clang with -gline-tables-only. The caller frees the array. */
const char **find_function_files(const struct profile *profile);
