/* Gives locations their functions, files and lines. */
#pragma once

#include "aggregate/profile.h"

/* Names one location from its module's symbols. Where the profile has an archive, it gains the code of the
 * function. */
void profile_name_location(struct profile *profile, uint32_t id, struct symbols *symbols);
