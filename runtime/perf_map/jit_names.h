/* The ways in which runtimes spell a function in a perf map. */
#pragma once

#include "base/intern.h"
#include "symbols/symbols.h"

/* Keeps a name that it does not know as it is. All tiers of one function get one name, and overloads keep
 * different full names. */
struct symbol_function function_from_jit_name(struct intern_table *texts, const char *name);
