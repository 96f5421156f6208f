/* An answer in the making. */
#pragma once

#include "symbols/symbols.h"

#include <stdlib.h>

struct places {
    struct symbol_place *items; /* innermost first; grown by APPEND */
    size_t count;
    uint64_t start, end; /* equal until they are known */
};

static inline void places_clear(struct places *places)
{
    free(places->items);
}
