/* A struct symbol_answer while it is being filled. */
#pragma once

#include "symbols/symbols.h"

#include <stdlib.h>

struct place_list {
    struct symbol_place *items; /* innermost first; grown by APPEND */
    size_t count;
    uint64_t start, end; /* equal until they are known */
};

static inline void place_list_clear(struct place_list *places)
{
    free(places->items);
}
