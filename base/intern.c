#include "base/intern.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static unsigned hash_words(const void *key, size_t size);

/* Keys are mostly long arrays of ids, which uthash's own function takes a byte at a time. */
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_words(key, size))
#define uthash_fatal(message) abort()
#include <uthash.h>

struct intern_entry {
    UT_hash_handle hh;
    uint32_t id;
    _Alignas(8) char key[];
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static unsigned hash_words(const void *key, size_t size)
{
    const unsigned char *bytes = key;
    uint64_t hash = size, word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return (unsigned)mix(mix(hash, word), 0);
}

static uint32_t find_hashed(const struct intern_table *table, const void *key, size_t size, unsigned hash)
{
    struct intern_entry *entry;
    HASH_FIND_BYHASHVALUE(hh, table->index, size ? key : "", size, hash, entry);
    return entry ? entry->id : NO_ID;
}

uint32_t intern_find(const struct intern_table *table, const void *key, size_t size)
{
    return find_hashed(table, key, size, hash_words(key, size));
}

uint32_t intern(struct intern_table *table, const void *key, size_t size, bool *added)
{
    unsigned hash = hash_words(key, size);
    uint32_t id = find_hashed(table, key, size, hash);
    if (added)
        *added = id == NO_ID;
    if (id != NO_ID)
        return id;

    struct intern_entry *entry = allocate(1, sizeof *entry + size + 1);
    if (size)
        memcpy(entry->key, key, size);
    entry->id = table->count;
    *APPEND(table->entries, table->count) = entry;
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->index, entry->key, size, hash, entry);
    return entry->id;
}

const void *intern_key(const struct intern_table *table, uint32_t id)
{
    return table->entries[id]->key;
}

size_t intern_key_size(const struct intern_table *table, uint32_t id)
{
    return table->entries[id]->hh.keylen;
}

const char *intern_text(struct intern_table *table, const char *text)
{
    return intern_key(table, intern(table, text, strlen(text), NULL));
}

void intern_clear(struct intern_table *table)
{
    HASH_CLEAR(hh, table->index);
    for (uint32_t id = 0; id < table->count; id++)
        free(table->entries[id]);
    free(table->entries);
    *table = (struct intern_table){0};
}
