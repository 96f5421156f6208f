/* Gives each distinct run of bytes a dense id: 0, 1, 2, ... in the order first seen.
 * A zeroed table is empty. Keys are compared whole, so clear a struct's padding. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_ID UINT32_MAX

struct intern_table {
    struct intern_slot *slots; /* a power of two of them, at most half in use */
    size_t slot_count;
    struct intern_entry **entries;
    struct intern_block *block; /* the newest of those that hold the entries */
    uint32_t count;
};

/* The key's id. `added`, unless NULL, tells whether it is new. */
uint32_t intern(struct intern_table *table, const void *key, size_t size, bool *added);
/* The key's id, or NO_ID. */
uint32_t intern_find(const struct intern_table *table, const void *key, size_t size);
/* The table's own copy of a key: 8-byte aligned, followed by a zero byte, valid until intern_clear(). */
const void *intern_key(const struct intern_table *table, uint32_t id);
size_t intern_key_size(const struct intern_table *table, uint32_t id);
/* The table's own copy of `text`: equal texts get equal pointers. */
const char *intern_text(struct intern_table *table, const char *text);
void intern_clear(struct intern_table *table);
