/* How long a goroutine has waited, as far as that is certain.
 *
 * The runtime does not time waits. A collection that meets a waiting goroutine stamps it with the end of the
 * collection before, and running clears the stamp. Go's own dump counts from the stamp, and so can give
 * minutes for a wait of a second. What is certain is that the wait began before the next collection ended. */
#pragma once

#include "runtime/go/process.h"

/* Times are monotonic. */
struct go_collections {
    uint64_t *recent_ends; /* from the runtime's statistics, which keep the last few; oldest first */
    size_t recent_count;
    uint64_t *stamps; /* of the goroutines that were seen; each is the end of one */
    size_t stamp_count;
    bool are_stamps_true;
};

/* Fills all but `stamps`. */
void go_collections_read(const struct go_process *process, struct go_collections *collections);
/* A time at which a goroutine with that stamp was waiting already; UINT64_MAX if none is known. `stamps` must
 * be sorted. */
uint64_t go_waiting_by_ns(const struct go_collections *collections, uint64_t stamp);
void go_collections_clear(struct go_collections *collections);
