/* What the names of Go's functions tell. This needs no target. */
#pragma once

#include "symbols/symbols.h"

enum { GO_MAIN_GOROUTINE = 1 }; /* its id */

bool go_is_runtime_function(const char *function);
/* The same, but for those that a program can call, as runtime.Gosched. */
bool go_is_runtime_internal(const char *function);
/* For the function with which a goroutine began. */
bool go_starts_runtime_goroutine(const char *function);
/* For the innermost function outside the runtime: whether it waits for a Mutex or an RWMutex. */
bool go_awaits_lock_in(const char *function);
/* False in the standard library, and in the wrappers that the compiler and cgo write. */
bool go_is_own_place(const struct symbol_place *place);
