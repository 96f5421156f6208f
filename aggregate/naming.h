/* Gives locations their functions, files and lines. */
#pragma once

#include "aggregate/profile.h"
#include "symbols/symbols.h"

/* Names locations of one module from its symbols, and updates the module's advice. Where the profile has an
 * archive, it gains the code of their functions. */
void profile_name_locations(struct profile *profile, const uint32_t *ids, size_t count,
                            struct symbols *symbols);

/* For a loaded recording. Names what a crash left unnamed; and where `search` has a folder or a server, takes
 * better names, found by build-id, for every module. A location never loses what it had. */
void profile_improve_names(struct profile *profile, const struct symbol_search *search);
