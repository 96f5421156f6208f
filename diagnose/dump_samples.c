#include "diagnose/dump_samples.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

enum { ENOUGH_SAMPLES = 8, FEWEST_SAMPLES = 3 };

#define FIRST_TICK_TIMEOUT_NS (1000 * NS_PER_MS)
#define NEXT_THREAD_TIMEOUT_NS (300 * NS_PER_MS)
#define SHORTEST_SAMPLING_NS (10 * NS_PER_MS)
#define USUAL_SAMPLING_NS (150 * NS_PER_MS)
/* For a thread that has hardly had a CPU. */
#define LONGEST_SAMPLING_NS (800 * NS_PER_MS)

void dump_samples_restart(struct dump_samples *sampling)
{
    for (size_t i = 0; i < sampling->count; i++) {
        sampling->threads[i].waited = false;
        spin_detector_clear(&sampling->threads[i].busy);
    }
    sampling->start_ns = sampling->end_ns = sampling->last_new_thread_ns = monotonic_ns();
}

void dump_samples_clear(struct dump_samples *sampling)
{
    dump_samples_restart(sampling);
    free(sampling->threads);
}

void dump_samples_observe(struct dump_samples *sampling, const struct session *session, uint32_t thread)
{
    const struct session_thread *sampled = &session->threads[thread];
    if (sampled->last.activity == ACTIVITY_UNKNOWN)
        return;
    while (sampling->count <= thread)
        *APPEND(sampling->threads, sampling->count) = (struct thread_samples){0};
    struct thread_samples *known = &sampling->threads[thread];
    sampling->end_ns = monotonic_ns();
    if (!known->is_observed && sampled->start_ns == 0)
        sampling->last_new_thread_ns = sampling->end_ns;
    /* A thread that we have just stopped waits for a CPU only because of that. */
    bool was_held = sampled->last.activity == ACTIVITY_QUEUED && known->is_observed &&
                    known->observation.activity == ACTIVITY_RUNNING;
    if (!was_held)
        known->observation = sampled->last;
    known->is_observed = true;
    known->waited |= activity_lasts(sampled->last.activity);
    if (sampled->last.activity == ACTIVITY_RUNNING && sampled->depth > 0)
        spin_detector_add_sample(&known->busy, sampled->frames, sampled->depth);
}

static const struct thread_samples *find(const struct dump_samples *sampling, const struct session *session,
                                         const struct session_thread *thread)
{
    size_t id = thread ? (size_t)(thread - session->threads) : SIZE_MAX;
    return sampling && id < sampling->count && sampling->threads[id].is_observed ? &sampling->threads[id]
                                                                                 : NULL;
}

bool dump_samples_lacks_threads(const struct dump_samples *sampling, const struct session *session)
{
    uint64_t silence_ns = monotonic_ns() - sampling->last_new_thread_ns;
    if (session->checkpoint.ticks == 0)
        return silence_ns < FIRST_TICK_TIMEOUT_NS;
    for (uint32_t id = 0; id < session->thread_count && silence_ns < NEXT_THREAD_TIMEOUT_NS; id++) {
        const struct session_thread *sampled = &session->threads[id];
        if (!sampled->ended && sampled->start_ns == 0 && !find(sampling, session, sampled))
            return true;
    }
    return false;
}

bool dump_samples_wants_more_samples(const struct dump_samples *sampling, const struct session *session)
{
    uint64_t sampling_ns = monotonic_ns() - sampling->last_new_thread_ns;
    unsigned wanted = sampling_ns < USUAL_SAMPLING_NS ? ENOUGH_SAMPLES : FEWEST_SAMPLES;
    for (uint32_t id = 0; id < session->thread_count && sampling_ns < LONGEST_SAMPLING_NS; id++) {
        const struct session_thread *sampled = &session->threads[id];
        const struct thread_samples *known = find(sampling, session, sampled);
        bool is_new = sampled->start_ns > excess(sampling->start_ns, session->start_monotonic_ns);
        if (!known || sampled->ended || is_new || known->waited ||
            activity_lasts(known->observation.activity))
            continue;
        /* A few samples of varied work can fall in a few places by chance, so a spin takes more to show. */
        bool may_spin = known->busy.samples > 0 && spin_detector_loop_frame(&known->busy) >= 0;
        if (known->busy.samples < (may_spin ? ENOUGH_SAMPLES * known->busy.leaf_count : wanted) ||
            sampling_ns < SHORTEST_SAMPLING_NS)
            return true;
    }
    return false;
}

const struct observation *dump_samples_observation(const struct dump_samples *sampling,
                                                   const struct session *session,
                                                   const struct session_thread *thread)
{
    const struct thread_samples *known = find(sampling, session, thread);
    if (known)
        return &known->observation;
    return thread && thread->last.activity != ACTIVITY_UNKNOWN ? &thread->last : NULL;
}

const struct spin_detector *dump_samples_busy(const struct dump_samples *sampling,
                                              const struct session *session,
                                              const struct session_thread *thread)
{
    const struct thread_samples *known = find(sampling, session, thread);
    return known && !known->waited && known->busy.samples >= FEWEST_SAMPLES ? &known->busy : NULL;
}
