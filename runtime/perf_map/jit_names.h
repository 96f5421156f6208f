/* The ways in which runtimes spell a function in a perf map. */
#pragma once

#include "base/intern.h"
#include "symbols/symbols.h"

/* Knows V8, HotSpot and CPython, and keeps any other name as it is. All tiers of one function get one name.
 */
struct symbol_function function_from_jit_name(struct intern_table *texts, const char *name);
