/* Information that a module has, but that cannot be read. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define READ_ERROR_PREFIX "cannot read the "

/* Keeps only a module's first error, which often causes the later ones. */
static inline void read_error_note(struct error *read_error, const char *what, const char *path,
                                   const char *cause)
{
    if (!*read_error->message)
        fail(read_error, READ_ERROR_PREFIX "%s in %s: %s", what, path, cause);
}

/* Whether a module's advice, which may come from a recording, tells of such an error. It then matters even
 * where every function has a name. */
static inline bool advice_is_read_error(const char *advice)
{
    return advice && text_starts_with(advice, READ_ERROR_PREFIX);
}
