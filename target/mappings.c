#include "target/mappings.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool path_cut_deleted(char *path)
{
    bool is_deleted = text_ends_with(path, DELETED_MARK);
    if (is_deleted)
        path[strlen(path) - strlen(DELETED_MARK)] = '\0';
    return is_deleted;
}

bool map_entries_share_file(const struct map_entry *a, const struct map_entry *b)
{
    return a->inode && a->inode == b->inode && a->device == b->device;
}

void mapping_table_add(struct mapping_table *table, struct map_entry entry, bool executable)
{
    struct map_entry *header = &table->last_header;
    /* lld's layout maps a small file's first page once per segment. */
    if (entry.inode && entry.file_offset == 0 && !(map_entries_share_file(&entry, header) && executable))
        *header = entry;
    if (map_entries_share_file(&entry, header))
        entry.header_address = header->start;
    struct listed_mapping mapping = {entry, entry.start, .executable = executable};
    if (table->count > 0 && table->items[table->count - 1].entry.end == entry.start)
        mapping.unbroken_from = table->items[table->count - 1].unbroken_from;
    if (table->count > 0 && map_entries_share_file(&entry, &table->items[table->last_file].entry))
        mapping.has_sibling = table->items[table->last_file].has_sibling = true;
    if (entry.inode)
        table->last_file = table->count;
    *APPEND(table->items, table->count) = mapping;
}

void mapping_table_clear(struct mapping_table *table)
{
    free(table->items);
}

const struct listed_mapping *mapping_table_find(const struct mapping_table *table, uint64_t address)
{
    size_t below = COUNT_LEADING(i, table->count, table->items[i].entry.end <= address);
    return below < table->count && table->items[below].entry.start <= address ? &table->items[below] : NULL;
}

/* Copies are made in anonymous memory, or in a memfd or a file of hugetlbfs. */
static bool may_be_copy(const struct listed_mapping *mapping)
{
    return !mapping->has_sibling || mapping->entry.deleted || mapping->entry.shared;
}

static bool may_be_original_of(const struct listed_mapping *mapping, const struct listed_mapping *copy)
{
    const struct map_entry *entry = &mapping->entry;
    return entry->inode && !entry->shared && (mapping->has_sibling || !entry->deleted) &&
           !map_entries_share_file(entry, &copy->entry);
}

/* Leaves out a file that plainly ends before the copy, or begins after it. `below` and `above` may be NULL.
 */
static struct map_neighbours neighbours_of(const struct listed_mapping *copy,
                                           const struct listed_mapping *below,
                                           const struct listed_mapping *above)
{
    struct map_neighbours neighbours = {0};
    bool is_enclosed = below && above && map_entries_share_file(&below->entry, &above->entry);
    if (below && (is_enclosed || below->unbroken_from == copy->unbroken_from))
        neighbours.below = below->entry;
    if (above && (is_enclosed || above->unbroken_from == copy->unbroken_from || above->entry.file_offset > 0))
        neighbours.above = above->entry;
    return neighbours;
}

void mapping_table_visit_code(const struct mapping_table *table, map_visitor *visit, void *context)
{
    const struct listed_mapping *all = table->items, *below = NULL;
    for (size_t i = 0, above = 0; i < table->count; i++) {
        const struct listed_mapping *mapping = &all[i];
        if (i > 0 && may_be_original_of(mapping - 1, mapping))
            below = mapping - 1;
        if (!mapping->executable)
            continue;
        if (!may_be_copy(mapping)) {
            visit(context, &mapping->entry, NULL);
            continue;
        }
        while (above < table->count && (above <= i || !may_be_original_of(&all[above], mapping)))
            above++;
        struct map_neighbours neighbours =
            neighbours_of(mapping, below, above < table->count ? &all[above] : NULL);
        if (i > 0 && below != mapping - 1 && may_be_copy(mapping - 1))
            neighbours.previous = mapping[-1].entry;
        neighbours.previous.path = NULL;
        visit(context, &mapping->entry, &neighbours);
    }
}
