/* Where in its code a thread waits, and the callers that tell that wait from others at the same place. */
#pragma once

#include "aggregate/selection.h"
#include "diagnose/wait_callers.h"

/* `caller` and `call` are labels. A thread that waits for a CPU does so anywhere in `caller`, with no call
 * and no line. */
struct wait_site {
    uint32_t caller, call, line;
};

/* Also gives the caller's place, or NULL. */
struct wait_site wait_site_of(const struct selection *selection, const struct path *whole, enum state state,
                              const struct place **place);

/* For the selection's entries that have waiting time. */
struct entry_callers {
    struct wait_callers *waits; /* by path and state */
    uint32_t *ids;              /* by entry */
    size_t count;
};

struct entry_callers entry_callers_find(const struct selection *selection);
void entry_callers_clear(struct entry_callers *callers);
