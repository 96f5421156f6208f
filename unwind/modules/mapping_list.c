#include "unwind/modules/mapping_list.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

void mapping_list_append(void *context, const struct map_entry *entry,
                         const struct map_neighbours *neighbours)
{
    struct mapping_list *list = context;
    /* A process that changes its mappings while they are read can show a range twice. */
    if (list->count > 0 && entry->start < list->items[list->count - 1].entry.end)
        return;
    struct mapping *mapping = APPEND(list->items, list->count);
    *mapping = (struct mapping){.entry = *entry};
    mapping->entry.path = text_copy(entry->path);
    if (neighbours) {
        mapping->neighbours = duplicate(neighbours, sizeof *neighbours);
        mapping->neighbours->below.path = neighbours->below.inode ? text_copy(neighbours->below.path) : NULL;
        mapping->neighbours->above.path = neighbours->above.inode ? text_copy(neighbours->above.path) : NULL;
    }
}

static void clear_mapping(struct mapping *mapping)
{
    free((char *)mapping->entry.path);
    if (mapping->neighbours) {
        free((char *)mapping->neighbours->below.path);
        free((char *)mapping->neighbours->above.path);
    }
    free(mapping->neighbours);
    moved_code_destroy(mapping->moved);
    module_unref(mapping->module);
}

void mapping_list_clear(struct mapping_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clear_mapping(&list->items[i]);
    free(list->items);
    *list = (struct mapping_list){0};
}

static size_t count_ending_by(const struct mapping_list *list, uint64_t address)
{
    return COUNT_LEADING(i, list->count, list->items[i].entry.end <= address);
}

struct mapping *mapping_list_find(const struct mapping_list *list, uint64_t address)
{
    size_t at = count_ending_by(list, address);
    return at < list->count && list->items[at].entry.start <= address ? &list->items[at] : NULL;
}

struct mapping *mapping_list_insert(struct mapping_list *list, struct map_entry entry, uint64_t address)
{
    size_t at = count_ending_by(list, address);
    entry.start = MAX(entry.start, at > 0 ? list->items[at - 1].entry.end : 0);
    entry.end = MIN(entry.end, at < list->count ? list->items[at].entry.start : UINT64_MAX);
    entry.path = text_copy(entry.path);
    (void)APPEND(list->items, list->count);
    memmove(&list->items[at + 1], &list->items[at], (list->count - 1 - at) * sizeof *list->items);
    list->items[at] = (struct mapping){.entry = entry};
    return &list->items[at];
}
