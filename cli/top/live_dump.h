/* The dump that a key of `top` asks for, from the run that is going on anyway. */
#pragma once

#include "cli/incident_dump.h"
#include "output/format.h"

/* NULL while `dump` is not collecting samples, or needs more. Otherwise ends the collection, and gives the
 * text, which the caller frees. `report` has no selection. */
char *live_dump_finish(struct incident_dump *dump, const struct session *session,
                       const struct report *report);
