#include "aggregate/selection/timeline.h"

#include "aggregate/selection/repetitions.h"
#include "base/clock.h"
#include "base/memory.h"

/* The kernel's totals are read more often than this, so no weight lags further behind its ticks. */
#define LONGEST_LAG_NS NS_PER_S

struct thread_timeline {
    uint64_t start_ns, end_ns; /* of the last sample */
    uint64_t unplaced_ns;
    bool has_begun;
};

struct thread_timeline *timelines_create(const struct profile *profile)
{
    struct thread_timeline *timelines = allocate(profile->thread_count, sizeof *timelines);
    for (uint32_t id = 0; id < profile->tally_count; id++)
        timelines[profile->tallies[id].thread].unplaced_ns += profile->tallies[id].weight.wall_ns;
    return timelines;
}

static void advance_thread(struct thread_timeline *timeline, const struct sample *sample,
                           uint64_t duration_ns)
{
    uint64_t wall_ns = sample->weight.wall_ns;
    timeline->start_ns = timeline->end_ns;
    /* It has just started, or was absent from one of several merged recordings. */
    if (!timeline->has_begun ||
        sample->time_ns > timeline->end_ns + excess(wall_ns, sample->span_ns) + LONGEST_LAG_NS) {
        uint64_t latest_ns = MIN(sample->time_ns, excess(duration_ns, timeline->unplaced_ns));
        timeline->start_ns = MAX(timeline->end_ns, latest_ns);
    }
    timeline->end_ns = timeline->start_ns + wall_ns;
    timeline->unplaced_ns = excess(timeline->unplaced_ns, wall_ns);
}

/* A row that stands for many threads has only the moments at which its time was counted. What was counted at
 * one moment shares the time before it. */
static void advance_shared_row(struct thread_timeline *timeline, const struct sample *sample,
                               uint64_t duration_ns)
{
    uint64_t end_ns = MIN(sample->time_ns, duration_ns);
    if (end_ns <= timeline->end_ns)
        return;
    uint64_t longest_ns = MAX(sample->weight.wall_ns, timeline->has_begun ? LONGEST_LAG_NS : 0);
    timeline->start_ns = MAX(timeline->end_ns, excess(end_ns, longest_ns));
    timeline->end_ns = end_ns;
}

void timeline_place(struct thread_timeline *timelines, const struct profile *profile, struct sample *sample)
{
    struct thread_timeline *timeline = &timelines[sample->thread];
    struct repetition run = repetition_of_thread(profile, sample->thread);
    uint64_t duration_ns = run.offset_ns + run.duration_ns;
    timeline->end_ns = MAX(timeline->end_ns, run.offset_ns);
    if (profile->threads[sample->thread].tid != 0)
        advance_thread(timeline, sample, duration_ns);
    else if (sample->span_ns == 0)
        advance_shared_row(timeline, sample, duration_ns);
    else
        return;
    timeline->has_begun = true;
    sample->span_ns = timeline->end_ns - timeline->start_ns;
    /* A span leaves out its end, and one that ends with the run must not lose a sample without weight. */
    sample->time_ns =
        timeline->start_ns - (sample->span_ns == 0 && timeline->start_ns == MAX(duration_ns, 1));
}

bool sample_clip(struct sample *sample, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t start_ns = sample->time_ns;
    uint64_t first_ns = MAX(start_ns, from_ns), last_ns = MIN(start_ns + sample->span_ns, to_ns);
    if (sample->span_ns == 0)
        return start_ns >= from_ns && start_ns < to_ns;
    if (first_ns >= last_ns)
        return false;
    if (last_ns - first_ns == sample->span_ns)
        return true;
    struct weight before = weight_share(&sample->weight, first_ns - start_ns, sample->span_ns),
                  after = weight_share(&sample->weight, last_ns - start_ns, sample->span_ns);
    sample->weight =
        (struct weight){after.samples - before.samples, after.wall_ns - before.wall_ns,
                        after.cpu_ns - before.cpu_ns, .system_ns = after.system_ns - before.system_ns};
    sample->time_ns = first_ns;
    sample->span_ns = last_ns - first_ns;
    return true;
}
