/* The machine code of sampled functions, and their source files, kept with a profile. */
#pragma once

#include "aggregate/profile.h"

/* Gives the profile an empty archive, which naming then fills. */
void archive_attach(struct profile *profile, bool with_source);
void archive_destroy(struct archive *archive);
