/* Gives locations their functions, files and lines. */
#pragma once

#include "aggregate/profile.h"
#include "symbols/symbols.h"

/* Names one location from its module's symbols. Where the profile has an archive, it gains the code of the
 * function. */
void profile_name_location(struct profile *profile, uint32_t id, struct symbols *symbols);

/* For a loaded recording. Names what a crash left unnamed; and where `search` has a folder or a server, takes
 * better names, found by build-id, for every module. A location never loses what it had. */
void profile_improve_names(struct profile *profile, const struct symbol_search *search);
