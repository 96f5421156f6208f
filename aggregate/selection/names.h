/* What each function is called in a report: its short name, unless two would then be mistaken for one. */
#pragma once

#include "aggregate/selection.h"

/* By function id; the caller frees the array. Names that are not the profile's own are kept in `texts`. */
const char **choose_names(const struct profile *profile, const struct filters *filters,
                          struct intern_table *texts);

/* `name` with "..." for what lies inside more than `kept` brackets. The caller frees it. */
char *name_elide(const char *name, int kept);
