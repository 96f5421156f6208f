/* Information that a module has, but that cannot be read. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define UNREADABLE_PREFIX "cannot read the "

/* Keeps a module's first problem, of which the later ones are often the result. */
static inline void note_unreadable(struct error *problem, const char *what, const char *path,
                                   const char *cause)
{
    if (!*problem->message)
        fail(problem, UNREADABLE_PREFIX "%s in %s: %s", what, path, cause);
}

/* Whether a module's advice, which may come from a recording, tells of such a problem. It then matters even
 * where every function has a name. */
static inline bool advice_is_problem(const char *advice)
{
    return advice && text_starts_with(advice, UNREADABLE_PREFIX);
}
