/* perf has two names for some events, as "cs" and "context-switches". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the first `length` bytes of `text` name the same event as `name`. */
bool event_name_is(const char *text, size_t length, const char *name);
/* The same for two names that may end in a modifier, as "cycles:u" does. */
bool event_names_agree(const char *one, const char *other);
