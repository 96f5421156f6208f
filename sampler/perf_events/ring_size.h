/* How large to make each thread's ring. Rings are locked in memory, of which an ordinary user gets little. */
#pragma once

#include "sampler/perf_events/event_ring.h"

enum { SMALLEST_PERF_COPY = 8 << 10 };

/* What all rings together may take. */
size_t ring_memory_allowance(void);
/* The copy for a thread whose walks have needed this much of its stack. */
size_t perf_copy_bytes_for(size_t needed_bytes);
/* Enough for the samples that can arrive before they are read. */
size_t ring_bytes_wanted(const struct sampler_config *config, size_t copy_bytes);
size_t ring_bytes_needed(size_t copy_bytes);
/* As much as is wanted, but only a part of what is left, so that later threads get theirs. May be less than
 * is needed. */
size_t ring_bytes_fair(size_t wanted_bytes, size_t left_bytes);
/* How many threads may keep a ring while they are idle, and still leave enough for those that work. */
size_t ring_count_for_idle_threads(const struct sampler_config *config);
