#include "symbols/pointer_map.h"

#include "base/memory.h"

#include <stdlib.h>

void *pointer_map_get(struct pointer_map *map, const void *key, size_t size, bool *added)
{
    uint32_t id = intern(&map->keys, &key, sizeof key, added);
    if (*added)
        *APPEND(map->records, map->count) = allocate(1, size);
    return map->records[id];
}

void pointer_map_clear(struct pointer_map *map, void (*clear)(void *record))
{
    for (size_t i = 0; i < map->count; i++) {
        if (clear)
            clear(map->records[i]);
        free(map->records[i]);
    }
    free(map->records);
    intern_clear(&map->keys);
    *map = (struct pointer_map){0};
}
