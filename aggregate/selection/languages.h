/* The language of each function, as JSON and CSV spell it. */
#pragma once

#include "aggregate/profile.h"

/* By function; NULL for one that is in no module. The caller frees the array. */
const char **find_languages(const struct profile *profile);
