/* What a run without an end remembers: its last stretch of time, and the span that is to be written next.
 * Only at a checkpoint, when every thread's time is in the profile, may any function but recent_add() be
 * called. */
#pragma once

#include "aggregate/builder.h"
#include "aggregate/time_slice.h"

struct recent_samples {
    struct time_slice **slices; /* oldest first; the last is open */
    size_t slice_count;
    struct time_slice *span; /* or NULL */
    uint64_t slice_ns;
    uint64_t compacted_ns;
};

/* `keep_ns` is about how much will be kept. */
struct recent_samples recent_begin(const struct profile *profile, uint64_t keep_ns, bool has_spans);
void recent_clear(struct recent_samples *recent);

void recent_add(struct recent_samples *recent, const struct sample *sample);
/* Keeps the time from `start_ns` on, and a little more. */
void recent_forget_before(struct recent_samples *recent, const struct profile *profile, uint64_t start_ns);
void recent_begin_span(struct recent_samples *recent, const struct profile *profile);

/* Whether as much has been forgotten since the last recent_compact() as is kept. */
bool recent_should_compact(const struct recent_samples *recent);
/* Takes all out of the profile that neither these samples nor the builder need, and all tallies. Every id
 * changes. */
void recent_compact(struct recent_samples *recent, struct profile *profile, struct profile_builder *builder);
