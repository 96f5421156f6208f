#include "sampler/python/span_cache.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Larger pages are taken as several of these. */
enum { PAGE_BYTES = 4096, MOST_SPANS = 512, SLOT_BITS = 10, STORE_BYTES = 1 << 20 };
/* An object is read field by field, so a lone piece brings the bytes around it. */
enum { BLOCK_BYTES = 512 };

struct extent {
    uint16_t start, end; /* in a page; empty if `end` is 0 */
};

struct span {
    uint64_t page;
    const unsigned char *bytes; /* of `held`; NULL if that could not be read */
    struct extent held, used;
    bool is_wanted; /* `held` is yet to be fetched */
    bool was_planned;
};

struct span_cache {
    size_t span_count, wanted_count, stored_bytes;
    uint16_t slots[1 << SLOT_BITS]; /* 1 more than a span's index, or 0 */
    struct span spans[MOST_SPANS], *wanted[MOST_SPANS];
    struct memory_piece fetched[MOST_SPANS];
    unsigned char store[STORE_BYTES];
};

struct span_cache *span_cache_create(void)
{
    /* Not zeroed, so that only the used part takes memory. */
    return reallocate(NULL, 1, sizeof(struct span_cache));
}

void span_cache_destroy(struct span_cache *cache)
{
    free(cache);
}

void span_cache_clear(struct span_cache *cache)
{
    cache->span_count = cache->wanted_count = cache->stored_bytes = 0;
    memset(cache->slots, 0, sizeof cache->slots);
}

/* Adds one where there is none. */
static struct span *span_at(struct span_cache *cache, uint64_t page)
{
    size_t slot = page * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
    for (; cache->slots[slot]; slot = (slot + 1) % COUNT_OF(cache->slots))
        if (cache->spans[cache->slots[slot] - 1].page == page)
            return &cache->spans[cache->slots[slot] - 1];
    cache->spans[cache->span_count] = (struct span){.page = page};
    cache->slots[slot] = (uint16_t)++cache->span_count;
    return &cache->spans[cache->span_count - 1];
}

static struct extent join(struct extent known, struct extent more)
{
    return known.end ? (struct extent){MIN(known.start, more.start), MAX(known.end, more.end)} : more;
}

static struct extent round_to_blocks(struct extent extent)
{
    return (struct extent){extent.start / BLOCK_BYTES * BLOCK_BYTES, roundup(extent.end, BLOCK_BYTES)};
}

static bool holds(const struct span *span, struct extent extent)
{
    return span->held.start <= extent.start && extent.end <= span->held.end;
}

static void want(struct span_cache *cache, struct span *span, struct extent extent)
{
    span->held = join(span->held, extent);
    if (!span->is_wanted)
        cache->wanted[cache->wanted_count++] = span;
    span->is_wanted = true;
}

static void fetch_wanted(struct span_cache *cache, span_fetcher *fetch, void *context)
{
    for (size_t i = 0; i < cache->wanted_count; i++) {
        const struct span *span = cache->wanted[i];
        cache->fetched[i] = (struct memory_piece){span->page * PAGE_BYTES + span->held.start,
                                                  cache->store + cache->stored_bytes,
                                                  (size_t)(span->held.end - span->held.start), false};
        cache->stored_bytes += cache->fetched[i].size;
    }
    if (cache->wanted_count > 0)
        fetch(context, cache->fetched, cache->wanted_count);
    for (size_t i = 0; i < cache->wanted_count; i++) {
        cache->wanted[i]->bytes = cache->fetched[i].is_read ? cache->fetched[i].buffer : NULL;
        cache->wanted[i]->is_wanted = false;
    }
    cache->wanted_count = 0;
}

/* A place among the pieces, each of which has a part in one page or more. */
struct position {
    struct memory_piece *piece;
    size_t done;
};

/* Gives the page and the extent of the part there. */
static struct extent part_at(struct position at, uint64_t *page)
{
    uint64_t address = at.piece->address + at.done, start = address % PAGE_BYTES;
    *page = address / PAGE_BYTES;
    return (struct extent){start, start + MIN(at.piece->size - at.done, PAGE_BYTES - start)};
}

static struct position after(struct position at, struct extent part)
{
    at.done += part.end - part.start;
    return at.done < at.piece->size ? at : (struct position){at.piece + 1, 0};
}

static bool has_room(const struct span_cache *cache)
{
    return cache->span_count < MOST_SPANS &&
           cache->stored_bytes + (cache->wanted_count + 1) * PAGE_BYTES <= STORE_BYTES;
}

static void copy_part(struct span *span, struct position at, struct extent part)
{
    span->used = join(span->used, part);
    at.piece->is_read = at.piece->size == 0 || (span->bytes && (at.done == 0 || at.piece->is_read));
    if (span->bytes && at.piece->size)
        memcpy((char *)at.piece->buffer + at.done, span->bytes + (part.start - span->held.start),
               part.end - part.start);
}

/* Notes what is missing from `at` on, as far as there is room. Gives where that ended. */
static struct position want_parts(struct span_cache *cache, struct position at,
                                  const struct memory_piece *end, bool is_lone)
{
    uint64_t page;
    for (struct extent part; at.piece < end && has_room(cache); at = after(at, part)) {
        part = part_at(at, &page);
        struct span *span = span_at(cache, page);
        if (at.piece->size && !holds(span, part))
            want(cache, span, is_lone ? round_to_blocks(part) : part);
    }
    return at;
}

void span_cache_read(struct span_cache *cache, struct memory_piece *pieces, size_t count, span_fetcher *fetch,
                     void *context)
{
    for (struct position at = {pieces, 0}; at.piece < pieces + count;) {
        if (!has_room(cache))
            span_cache_clear(cache);
        struct position end = want_parts(cache, at, pieces + count, count == 1);
        fetch_wanted(cache, fetch, context);
        uint64_t page;
        for (struct extent part; at.piece < end.piece || at.done < end.done; at = after(at, part)) {
            part = part_at(at, &page);
            copy_part(span_at(cache, page), at, part);
        }
        if (at.done > 0 && !at.piece->is_read)
            at = (struct position){at.piece + 1, 0};
    }
}

void span_cache_prefetch(struct span_cache *cache, const struct read_plan *plan, span_fetcher *fetch,
                         void *context)
{
    for (const struct planned_span *planned = plan->spans; planned < plan->spans + plan->count; planned++) {
        struct span *span = span_at(cache, planned->page);
        span->was_planned = true;
        if (planned->has_recurred)
            want(cache, span, round_to_blocks((struct extent){planned->start, planned->end}));
    }
    fetch_wanted(cache, fetch, context);
}

void span_cache_make_plan(const struct span_cache *cache, struct read_plan *plan)
{
    plan->count = 0;
    for (size_t i = 0; i < cache->span_count && plan->count < MOST_PLANNED_SPANS; i++) {
        const struct span *span = &cache->spans[i];
        if (span->used.end && span->bytes)
            plan->spans[plan->count++] =
                (struct planned_span){span->page, span->used.start, span->used.end, span->was_planned};
    }
}
