/* Maps pointers to records, which it allocates on first use. A zeroed map is empty. */
#pragma once

#include "base/intern.h"

struct pointer_map {
    struct intern_table keys;
    void **records; /* in the order added */
    size_t count;
};

/* The record for `key`, which never moves. A new one is `size` zeroed bytes, and sets `*added`. */
void *pointer_map_get(struct pointer_map *map, const void *key, size_t size, bool *added);
/* `clear`, unless NULL, is called on each record before that is freed. */
void pointer_map_clear(struct pointer_map *map, void (*clear)(void *record));
