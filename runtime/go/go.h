/* What the names of Go's functions tell. This needs no target. */
#pragma once

#include <stdbool.h>

enum { GO_MAIN_GOROUTINE = 1 }; /* its id */

bool go_is_runtime_function(const char *function);
/* The same, but for those that a program can call, as runtime.Gosched. */
bool go_is_runtime_internal(const char *function);
/* For the function with which a goroutine began. */
bool go_starts_runtime_goroutine(const char *function);
/* For the innermost function outside the runtime: whether it waits for a Mutex or an RWMutex. */
bool go_awaits_lock_in(const char *function);
/* Whether a function came with Go. `runtime_file` is the path of any file of the package `runtime`. */
bool go_is_standard_library(const char *function, const char *file, const char *runtime_file);
