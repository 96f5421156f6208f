/* What one task has read of a process: a span of bytes in each page. A system call costs far more than the
 * bytes between two fields, and so does each further range in it. */
#pragma once

#include "target/process.h"

enum { MOST_PLANNED_SPANS = 128 };

/* Reads pieces from the process. Each lies within one page. */
typedef void span_fetcher(void *context, struct memory_piece *pieces, size_t count);

struct span_cache *span_cache_create(void);
void span_cache_destroy(struct span_cache *cache);

/* Forgets all that was read. Also before its first use. */
void span_cache_clear(struct span_cache *cache);
/* Sets `is_read` in each piece. What is missing takes one fetch, unless it is more than the cache holds. */
void span_cache_read(struct span_cache *cache, struct memory_piece *pieces, size_t count, span_fetcher *fetch,
                     void *context);

/* What an earlier task has needed. A zeroed one is empty. */
struct read_plan {
    size_t count;
    struct planned_span {
        uint64_t page;
        uint16_t start, end;
        bool has_recurred; /* the task before it needed that page too */
    } spans[MOST_PLANNED_SPANS];
};

/* Just after span_cache_clear(): reads the spans that have recurred, in one fetch. */
void span_cache_prefetch(struct span_cache *cache, const struct read_plan *plan, span_fetcher *fetch,
                         void *context);
/* Replaces the plan with what span_cache_read() has given since. */
void span_cache_make_plan(const struct span_cache *cache, struct read_plan *plan);
