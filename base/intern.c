#include "base/intern.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_SLOT_COUNT = 16 };
#ifdef __SANITIZE_ADDRESS__
/* A block for each entry, so that a read past a key is seen. */
enum { FIRST_BLOCK_BYTES = 0, LARGEST_BLOCK_BYTES = 0 };
#else
enum { FIRST_BLOCK_BYTES = 768, LARGEST_BLOCK_BYTES = 64 << 10 };
#endif

struct intern_entry {
    size_t size;
    char key[];
};

/* Entries lie side by side in these, since an allocation for each costs more than the rest of adding it. */
struct intern_block {
    struct intern_block *previous;
    size_t size, used;
    char bytes[];
};

/* The slot holds the hash, so that searching and growing need not read other keys, which would miss the
 * cache. */
struct intern_slot {
    uint32_t hash;
    uint32_t number; /* the id plus one; 0 in a free slot */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Keys are mostly long arrays of ids. */
static uint32_t hash_words(const void *key, size_t size)
{
    const unsigned char *bytes = key;
    uint64_t hash = size, word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return (uint32_t)mix(mix(hash, word), 0);
}

static bool has_key(const struct intern_entry *entry, const void *key, size_t size)
{
    return entry->size == size && (size == 0 || memcmp(entry->key, key, size) == 0);
}

/* The key's slot, or the free one where it belongs. */
static struct intern_slot *find_slot(const struct intern_table *table, const void *key, size_t size,
                                     uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct intern_slot *slot = &table->slots[at & (table->slot_count - 1)];
        if (!slot->number || (slot->hash == hash && has_key(table->entries[slot->number - 1], key, size)))
            return slot;
    }
}

static void grow(struct intern_table *table)
{
    size_t count = MAX(2 * table->slot_count, FIRST_SLOT_COUNT);
    struct intern_slot *slots = allocate(count, sizeof *slots);
    for (size_t i = 0; i < table->slot_count; i++) {
        if (!table->slots[i].number)
            continue;
        size_t at = table->slots[i].hash;
        while (slots[at & (count - 1)].number)
            at++;
        slots[at & (count - 1)] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

static struct intern_entry *new_entry(struct intern_table *table, size_t key_size)
{
    size_t size = roundup(sizeof(struct intern_entry) + key_size + 1, sizeof(uint64_t));
    struct intern_block *block = table->block;
    if (!block || block->size - block->used < size) {
        size_t room = MAX(block ? MIN(2 * block->size, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES, size);
        block = reallocate(NULL, sizeof *block + room, 1);
        *block = (struct intern_block){table->block, room, 0};
        table->block = block;
    }
    block->used += size;
    return (struct intern_entry *)(block->bytes + block->used - size);
}

uint32_t intern_find(const struct intern_table *table, const void *key, size_t size)
{
    uint32_t number = table->count ? find_slot(table, key, size, hash_words(key, size))->number : 0;
    return number ? number - 1 : NO_ID;
}

uint32_t intern(struct intern_table *table, const void *key, size_t size, bool *added)
{
    if (table->count >= table->slot_count / 2)
        grow(table);
    uint32_t hash = hash_words(key, size);
    struct intern_slot *slot = find_slot(table, key, size, hash);
    if (added)
        *added = !slot->number;
    if (slot->number)
        return slot->number - 1;

    struct intern_entry *entry = new_entry(table, size);
    entry->size = size;
    if (size)
        memcpy(entry->key, key, size);
    entry->key[size] = '\0';
    *APPEND(table->entries, table->count) = entry;
    *slot = (struct intern_slot){hash, table->count};
    return table->count - 1;
}

const void *intern_key(const struct intern_table *table, uint32_t id)
{
    return table->entries[id]->key;
}

size_t intern_key_size(const struct intern_table *table, uint32_t id)
{
    return table->entries[id]->size;
}

const char *intern_text(struct intern_table *table, const char *text)
{
    return intern_key(table, intern(table, text, strlen(text), NULL));
}

void intern_clear(struct intern_table *table)
{
    free(table->slots);
    for (struct intern_block *block; (block = table->block); free(block))
        table->block = block->previous;
    free(table->entries);
    *table = (struct intern_table){0};
}
