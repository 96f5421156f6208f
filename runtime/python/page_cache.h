/* Copies of a target's pages, for the front, where each read is a round trip to another process. */
#pragma once

#include "runtime/python/reader.h"

/* Keeps `target`. Its memory is bounded. */
struct page_cache *page_cache_create(struct target *target);
/* Accepts NULL. */
void page_cache_destroy(struct page_cache *cache);

/* What it reads may be as old as the cache. */
struct python_reader page_cache_reader(struct page_cache *cache, pid_t pid, pid_t tid,
                                       const struct python_runtime *runtime);
