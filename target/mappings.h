/* All mappings of a process, and what follows from their order: where a file's header lies, and which code
 * may be a copy of a file's. */
#pragma once

#include "target/process.h"

struct listed_mapping {
    struct map_entry entry;
    uint64_t unbroken_from; /* the start of the run of mappings without a gap that it belongs to */
    bool executable;
    bool has_sibling; /* the file mapping before or after it is of the same file, as where a loader made it */
};

/* Zeroed at first. It borrows the paths. */
struct mapping_table {
    struct listed_mapping *items;
    size_t count;
    struct map_entry last_header;
    size_t last_file; /* the index of the last mapping of a file */
};

/* In order of address. Sets the entry's `header_address`. */
void mapping_table_add(struct mapping_table *table, struct map_entry entry, bool executable);
void mapping_table_clear(struct mapping_table *table);
/* The mapping that holds the address, or NULL. */
const struct listed_mapping *mapping_table_find(const struct mapping_table *table, uint64_t address);
/* Visits the executable ones. */
void mapping_table_visit_code(const struct mapping_table *table, map_visitor *visit, void *context);

bool map_entries_share_file(const struct map_entry *a, const struct map_entry *b);

#define DELETED_MARK " (deleted)"
/* Whether the kernel has marked the path as that of a deleted file. Removes the mark. */
bool path_cut_deleted(char *path);
