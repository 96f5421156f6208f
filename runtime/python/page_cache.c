#include "runtime/python/page_cache.h"

#include "base/memory.h"
#include "target/target.h"

#include <stdlib.h>

/* A block lies within one page, whatever their size. Two take one round trip. */
enum { BLOCK_BYTES = 4096, BLOCKS_PER_READ = 2, SLOT_COUNT = 4096 };

struct block {
    pid_t pid;
    uint64_t number;
    bool is_readable;
    unsigned char bytes[BLOCK_BYTES];
};

struct page_cache {
    struct target *target;
    struct block *slots[SLOT_COUNT];
};

struct page_cache *page_cache_create(struct target *target)
{
    struct page_cache *cache = NEW(struct page_cache);
    cache->target = target;
    return cache;
}

void page_cache_destroy(struct page_cache *cache)
{
    for (size_t i = 0; cache && i < SLOT_COUNT; i++)
        free(cache->slots[i]);
    free(cache);
}

static void keep(struct page_cache *cache, pid_t pid, uint64_t number, const unsigned char *bytes)
{
    struct block **slot = &cache->slots[number % SLOT_COUNT];
    struct block *block = *slot = *slot ?: reallocate(NULL, 1, sizeof **slot);
    block->pid = pid;
    block->number = number;
    block->is_readable = bytes != NULL;
    if (bytes)
        memcpy(block->bytes, bytes, BLOCK_BYTES);
}

static const struct block *find_block(const struct python_reader *reader, uint64_t address)
{
    struct page_cache *cache = reader->source;
    struct target *target = cache->target;
    uint64_t number = address / BLOCK_BYTES;
    const struct block *block = cache->slots[number % SLOT_COUNT];
    if (block && block->pid == reader->pid && block->number == number)
        return block;
    unsigned char bytes[BLOCKS_PER_READ][BLOCK_BYTES];
    size_t size =
        target->read_resident(target, reader->pid, reader->tid, number * BLOCK_BYTES, bytes, sizeof bytes);
    if (size < BLOCK_BYTES && python_is_in_file(reader->runtime, address, 1))
        size =
            target->read_memory(target, reader->pid, reader->tid, number * BLOCK_BYTES, bytes, BLOCK_BYTES);
    if (size < BLOCK_BYTES)
        keep(cache, reader->pid, number, NULL);
    for (size_t i = 0; i < size / BLOCK_BYTES; i++)
        keep(cache, reader->pid, number + i, bytes[i]);
    return cache->slots[number % SLOT_COUNT];
}

static bool read_piece(const struct python_reader *reader, const struct memory_piece *piece)
{
    for (size_t done = 0, size; done < piece->size; done += size) {
        const struct block *block = find_block(reader, piece->address + done);
        if (!block->is_readable)
            return false;
        size_t offset = (piece->address + done) % BLOCK_BYTES;
        size = MIN(piece->size - done, BLOCK_BYTES - offset);
        memcpy((char *)piece->buffer + done, block->bytes + offset, size);
    }
    return true;
}

static void read_pieces(const struct python_reader *reader, struct memory_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pieces[i].is_read = read_piece(reader, &pieces[i]);
}

struct python_reader page_cache_reader(struct page_cache *cache, pid_t pid, pid_t tid,
                                       const struct python_runtime *runtime)
{
    return (struct python_reader){runtime, read_pieces, cache, pid, tid};
}
