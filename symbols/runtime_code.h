/* Tells code that came with a language or a system library from the user's own. */
#pragma once

#include <stdbool.h>

/* By its function's name: in the namespace of a standard library. */
bool is_runtime_name(const char *name);
/* By the path of its source. */
bool is_runtime_source(const char *path);
