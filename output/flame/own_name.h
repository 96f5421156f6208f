/* The part of a long name that a picture keeps when it has no room for the rest. */
#pragma once

#include <stddef.h>

/* In bytes. Before it come the namespaces, classes or packages; after it, parameters or a file. A closure's
 * own name begins with that of the function around it. */
struct own_name {
    size_t start, end;
};

struct own_name own_name_in(const char *name);

/* At most `columns` of the name, with "…" for what is left out. The caller frees it. The page's names.js cuts
 * in the same way. */
char *name_cut(const char *name, size_t columns);
