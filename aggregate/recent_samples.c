#include "aggregate/recent_samples.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

/* A wait takes one sample in each slice, and up to one slice is kept beyond what was asked for. */
enum { SLICES_KEPT = 16 };

struct recent_samples recent_begin(const struct profile *profile, uint64_t keep_ns, bool has_spans)
{
    struct recent_samples recent = {.slice_ns = keep_ns / SLICES_KEPT,
                                    .span = has_spans ? slice_create(profile) : NULL};
    *APPEND(recent.slices, recent.slice_count) = slice_create(profile);
    return recent;
}

void recent_clear(struct recent_samples *recent)
{
    for (size_t i = 0; i < recent->slice_count; i++)
        slice_destroy(recent->slices[i]);
    slice_destroy(recent->span);
    free((void *)recent->slices);
}

static struct time_slice *open_slice(const struct recent_samples *recent)
{
    return recent->slices[recent->slice_count - 1];
}

void recent_add(struct recent_samples *recent, const struct sample *sample)
{
    slice_add(open_slice(recent), sample);
    if (recent->span)
        slice_add(recent->span, sample);
}

void recent_forget_before(struct recent_samples *recent, const struct profile *profile, uint64_t start_ns)
{
    if (profile->run.duration_ns >= slice_start_ns(open_slice(recent)) + recent->slice_ns) {
        slice_close(open_slice(recent));
        *APPEND(recent->slices, recent->slice_count) = slice_create(profile);
    }
    size_t forgotten = 0;
    while (forgotten + 1 < recent->slice_count && slice_start_ns(recent->slices[forgotten + 1]) <= start_ns)
        slice_destroy(recent->slices[forgotten++]);
    recent->slice_count -= forgotten;
    memmove((void *)recent->slices, (void *)(recent->slices + forgotten),
            recent->slice_count * sizeof(struct time_slice *));
}

void recent_begin_span(struct recent_samples *recent, const struct profile *profile)
{
    slice_destroy(recent->span);
    recent->span = slice_create(profile);
}

bool recent_should_compact(const struct recent_samples *recent)
{
    return slice_start_ns(recent->slices[0]) > recent->compacted_ns &&
           (!recent->span || slice_start_ns(recent->span) > recent->compacted_ns);
}

void recent_compact(struct recent_samples *recent, struct profile *profile, struct profile_builder *builder)
{
    SCOPED(profile_copy_end) struct profile_copy copy = profile_copy_begin(profile);
    SCOPED(free_memory) bool *has_sample = allocate(profile->thread_count, sizeof *has_sample);
    for (size_t i = 0; i < recent->slice_count; i++)
        slice_mark_threads(recent->slices[i], has_sample);
    if (recent->span)
        slice_mark_threads(recent->span, has_sample);
    copy_threads(&copy, has_sample);
    /* Before the slices, which keep the baselines of only those rows that have been copied. */
    builder_move(builder, &copy);
    for (size_t i = 0; i < recent->slice_count; i++)
        slice_move(recent->slices[i], &copy);
    if (recent->span)
        slice_move(recent->span, &copy);
    /* Others point to the profile, so it is the contents that change places. */
    struct profile whole = *profile;
    *profile = *copy.to;
    *copy.to = whole;
    profile_destroy(copy.to);
    recent->compacted_ns = profile->run.duration_ns;
}
