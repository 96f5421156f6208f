/* Options as text again, quoted so that a shell would read the same words. The caller frees each result. */
#pragma once

#include "aggregate/selection.h"

/* `words` are those after the program's name, and end with NULL. */
char *spell_invocation(char *const *words);
/* Each filter that is set, on a line of its own and in the order of --help: "--focus 'parse|send'\n". */
char *spell_filters(const struct filters *filters);
