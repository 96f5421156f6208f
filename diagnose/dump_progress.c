#include "diagnose/dump_progress.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

enum { ENOUGH_SAMPLES = 8, FEWEST_SAMPLES = 3 };

#define PATIENCE_NS (1000 * NS_PER_MS)
#define STRAGGLER_NS (300 * NS_PER_MS)
#define SHORTEST_LOOK_NS (10 * NS_PER_MS)
#define LONG_LOOK_NS (150 * NS_PER_MS)
/* For a thread that has hardly had a CPU. */
#define LONGEST_LOOK_NS (800 * NS_PER_MS)

void dump_progress_restart(struct dump_progress *progress)
{
    for (size_t i = 0; i < progress->count; i++) {
        progress->threads[i].waited = false;
        spin_detector_clear(&progress->threads[i].busy);
    }
    progress->start_ns = progress->end_ns = progress->progress_ns = monotonic_ns();
}

void dump_progress_clear(struct dump_progress *progress)
{
    dump_progress_restart(progress);
    free(progress->threads);
}

static bool is_waiting(enum activity activity)
{
    return activity == ACTIVITY_BLOCKED || activity == ACTIVITY_DISK || activity == ACTIVITY_STOPPED;
}

void dump_progress_observe(struct dump_progress *progress, const struct session *session, uint32_t thread)
{
    const struct session_thread *sampled = &session->threads[thread];
    if (sampled->last.activity == ACTIVITY_UNKNOWN)
        return;
    while (progress->count <= thread)
        *APPEND(progress->threads, progress->count) = (struct thread_progress){0};
    struct thread_progress *known = &progress->threads[thread];
    progress->end_ns = monotonic_ns();
    if (!known->located && sampled->start_ns == 0)
        progress->progress_ns = progress->end_ns;
    /* A thread that we have just stopped waits for a CPU only because of that. */
    bool was_held = sampled->last.activity == ACTIVITY_QUEUED && known->located &&
                    known->located_at.activity == ACTIVITY_RUNNING;
    if (!was_held)
        known->located_at = sampled->last;
    known->located = true;
    known->waited |= is_waiting(sampled->last.activity);
    if (sampled->last.activity == ACTIVITY_RUNNING && sampled->depth > 0)
        spin_detector_add_sample(&known->busy, sampled->frames, sampled->depth);
}

static const struct thread_progress *find(const struct dump_progress *progress, const struct session *session,
                                          const struct session_thread *thread)
{
    size_t id = thread ? (size_t)(thread - session->threads) : SIZE_MAX;
    return progress && id < progress->count && progress->threads[id].located ? &progress->threads[id] : NULL;
}

bool dump_progress_lacks_threads(const struct dump_progress *progress, const struct session *session)
{
    uint64_t silence_ns = monotonic_ns() - progress->progress_ns;
    if (session->checkpoint.ticks == 0)
        return silence_ns < PATIENCE_NS;
    for (uint32_t id = 0; id < session->thread_count && silence_ns < STRAGGLER_NS; id++) {
        const struct session_thread *sampled = &session->threads[id];
        if (!sampled->ended && sampled->start_ns == 0 && !find(progress, session, sampled))
            return true;
    }
    return false;
}

bool dump_progress_wants_more_samples(const struct dump_progress *progress, const struct session *session)
{
    uint64_t look_ns = monotonic_ns() - progress->progress_ns;
    unsigned wanted = look_ns < LONG_LOOK_NS ? ENOUGH_SAMPLES : FEWEST_SAMPLES;
    for (uint32_t id = 0; id < session->thread_count && look_ns < LONGEST_LOOK_NS; id++) {
        const struct session_thread *sampled = &session->threads[id];
        const struct thread_progress *known = find(progress, session, sampled);
        bool is_newborn = sampled->start_ns > excess(progress->start_ns, session->start_monotonic_ns);
        if (!known || sampled->ended || is_newborn || known->waited || is_waiting(known->located_at.activity))
            continue;
        if (known->busy.samples < wanted || look_ns < SHORTEST_LOOK_NS)
            return true;
    }
    return false;
}

const struct observation *dump_progress_observation(const struct dump_progress *progress,
                                                    const struct session *session,
                                                    const struct session_thread *thread)
{
    const struct thread_progress *known = find(progress, session, thread);
    if (known)
        return &known->located_at;
    return thread && thread->last.activity != ACTIVITY_UNKNOWN ? &thread->last : NULL;
}

const struct spin_detector *dump_progress_busy(const struct dump_progress *progress,
                                               const struct session *session,
                                               const struct session_thread *thread)
{
    const struct thread_progress *known = find(progress, session, thread);
    return known && !known->waited && known->busy.samples >= FEWEST_SAMPLES ? &known->busy : NULL;
}
