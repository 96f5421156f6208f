#include "diagnose/lookout.h"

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

void lookout_restart(struct lookout *lookout)
{
    for (size_t i = 0; i < lookout->count; i++) {
        lookout->threads[i].waited = false;
        busy_clear(&lookout->threads[i].busy);
    }
    lookout->start_ns = lookout->end_ns = lookout->progress_ns = monotonic_ns();
}

void lookout_clear(struct lookout *lookout)
{
    lookout_restart(lookout);
    free(lookout->threads);
}

static bool is_waiting(enum activity activity)
{
    return activity == ACTIVITY_BLOCKED || activity == ACTIVITY_DISK || activity == ACTIVITY_STOPPED;
}

void lookout_observe(struct lookout *lookout, const struct session *session, uint32_t thread)
{
    const struct session_thread *seen = &session->threads[thread];
    if (seen->last.activity == ACTIVITY_UNKNOWN)
        return;
    while (lookout->count <= thread)
        *APPEND(lookout->threads, lookout->count) = (struct followed_thread){0};
    struct followed_thread *followed = &lookout->threads[thread];
    lookout->end_ns = monotonic_ns();
    if (!followed->located && seen->start_ns == 0)
        lookout->progress_ns = lookout->end_ns;
    /* A thread that we have just stopped waits for a CPU only because of that. */
    bool was_held = seen->last.activity == ACTIVITY_QUEUED && followed->located &&
                    followed->located_at.activity == ACTIVITY_RUNNING;
    if (!was_held)
        followed->located_at = seen->last;
    followed->located = true;
    followed->waited |= is_waiting(seen->last.activity);
    if (seen->last.activity == ACTIVITY_RUNNING && seen->depth > 0)
        busy_add_sample(&followed->busy, seen->frames, seen->depth);
}

static const struct followed_thread *find(const struct lookout *lookout, const struct session *session,
                                          const struct session_thread *thread)
{
    size_t id = thread ? (size_t)(thread - session->threads) : SIZE_MAX;
    return lookout && id < lookout->count && lookout->threads[id].located ? &lookout->threads[id] : NULL;
}

bool lookout_awaits_first_look(const struct lookout *lookout, const struct session *session)
{
    uint64_t silence_ns = monotonic_ns() - lookout->progress_ns;
    if (session->checkpoint.ticks == 0)
        return silence_ns < PATIENCE_NS;
    for (uint32_t id = 0; id < session->thread_count && silence_ns < STRAGGLER_NS; id++) {
        const struct session_thread *seen = &session->threads[id];
        if (!seen->ended && seen->start_ns == 0 && !find(lookout, session, seen))
            return true;
    }
    return false;
}

bool lookout_wants_second_look(const struct lookout *lookout, const struct session *session)
{
    uint64_t look_ns = monotonic_ns() - lookout->progress_ns;
    unsigned wanted = look_ns < LONG_LOOK_NS ? ENOUGH_SAMPLES : FEWEST_SAMPLES;
    for (uint32_t id = 0; id < session->thread_count && look_ns < LONGEST_LOOK_NS; id++) {
        const struct session_thread *seen = &session->threads[id];
        const struct followed_thread *followed = find(lookout, session, seen);
        bool is_newborn = seen->start_ns > excess(lookout->start_ns, session->start_monotonic_ns);
        if (!followed || seen->ended || is_newborn || followed->waited ||
            is_waiting(followed->located_at.activity))
            continue;
        if (followed->busy.samples < wanted || look_ns < SHORTEST_LOOK_NS)
            return true;
    }
    return false;
}

const struct observation *lookout_located(const struct lookout *lookout, const struct session *session,
                                          const struct session_thread *thread)
{
    const struct followed_thread *followed = find(lookout, session, thread);
    if (followed)
        return &followed->located_at;
    return thread && thread->last.activity != ACTIVITY_UNKNOWN ? &thread->last : NULL;
}

const struct busy_thread *lookout_busy(const struct lookout *lookout, const struct session *session,
                                       const struct session_thread *thread)
{
    const struct followed_thread *followed = find(lookout, session, thread);
    return followed && !followed->waited && followed->busy.samples >= FEWEST_SAMPLES ? &followed->busy : NULL;
}
