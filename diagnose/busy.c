#include "diagnose/busy.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

enum { ENOUGH_SAMPLES = 10, FEWEST_SAMPLES = 3, LOOP_BYTES = 512 };

#define SHORTEST_LOOK_NS (25 * NS_PER_MS)
#define LONGEST_LOOK_NS (400 * NS_PER_MS)

static bool is_near(struct frame a, struct frame b)
{
    return a.module == b.module && MAX(a.address, b.address) - MIN(a.address, b.address) <= LOOP_BYTES;
}

static void note_leaf(struct busy_thread *busy, struct frame leaf)
{
    for (unsigned i = 0; i < MIN(busy->leaf_count, FEW_FUNCTIONS); i++)
        if (is_near(busy->leaves[i], leaf))
            return;
    if (busy->leaf_count < FEW_FUNCTIONS)
        busy->leaves[busy->leaf_count] = leaf;
    busy->leaf_count = MIN(busy->leaf_count + 1, FEW_FUNCTIONS + 1);
}

/* Two stacks that part at one height are there in the same function, unless the call into it is indirect. */
static void narrow_loop(struct busy_thread *busy, const struct seen_thread *thread)
{
    size_t most = MIN(busy->loop_height, thread->depth), height = 1;
    while (height < most &&
           busy->frames[busy->depth - height].address == thread->frames[thread->depth - height].address)
        height++;
    struct frame first = busy->frames[busy->depth - height], latest = thread->frames[thread->depth - height];
    if (height < busy->loop_height)
        busy->loop_low = busy->loop_high = first.address;
    busy->loop_height = height;
    busy->loop_low = MIN(busy->loop_low, latest.address);
    busy->loop_high = first.module == latest.module ? MAX(busy->loop_high, latest.address) : UINT64_MAX;
}

static void note_sample(struct busy_thread *busy, const struct seen_thread *thread)
{
    if (busy->samples++ == 0) {
        busy->frames = duplicate(thread->frames, thread->depth * sizeof *thread->frames);
        busy->loop_height = busy->depth = thread->depth;
        busy->loop_low = busy->loop_high = thread->frames[0].address;
    }
    narrow_loop(busy, thread);
    note_leaf(busy, thread->frames[0]);
}

void busy_watch_observe(struct busy_watch *watch, const struct session *session, uint32_t thread)
{
    while (watch->count <= thread)
        *APPEND(watch->threads, watch->count) = (struct busy_thread){0};
    watch->end_ns = monotonic_ns();
    if (!watch->start_ns)
        watch->start_ns = watch->end_ns;

    const struct seen_thread *seen = &session->threads[thread];
    enum activity activity = seen->last.activity;
    if (activity == ACTIVITY_BLOCKED || activity == ACTIVITY_DISK || activity == ACTIVITY_STOPPED)
        watch->threads[thread].waited = true;
    else if (activity == ACTIVITY_RUNNING && seen->depth > 0)
        note_sample(&watch->threads[thread], seen);
}

bool busy_watch_wants_more(const struct busy_watch *watch, const struct session *session)
{
    uint64_t look_ns = watch->start_ns ? monotonic_ns() - watch->start_ns : 0;
    if (look_ns >= LONGEST_LOOK_NS)
        return false;
    for (uint32_t id = 0; id < session->thread_count; id++) {
        const struct seen_thread *seen = &session->threads[id];
        struct busy_thread busy = id < watch->count ? watch->threads[id] : (struct busy_thread){0};
        bool runs = seen->last.activity == ACTIVITY_RUNNING || seen->last.activity == ACTIVITY_QUEUED;
        if (runs && !seen->ended && !busy.waited &&
            (busy.samples < ENOUGH_SAMPLES || look_ns < SHORTEST_LOOK_NS))
            return true;
    }
    return false;
}

void busy_watch_clear(struct busy_watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        free(watch->threads[i].frames);
    free(watch->threads);
    *watch = (struct busy_watch){0};
}

const struct busy_thread *busy_watch_find(const struct busy_watch *watch, const struct session *session,
                                          const struct seen_thread *thread)
{
    size_t id = thread ? (size_t)(thread - session->threads) : watch->count;
    const struct busy_thread *busy = id < watch->count ? &watch->threads[id] : NULL;
    return busy && !busy->waited && busy->samples >= FEWEST_SAMPLES ? busy : NULL;
}

ptrdiff_t busy_loop_frame(const struct busy_thread *busy)
{
    bool is_short = busy->loop_high - busy->loop_low <= LOOP_BYTES;
    bool calls_little = busy->leaf_count <= MIN(FEW_FUNCTIONS, busy->samples / 2 + 1);
    return is_short && calls_little ? (ptrdiff_t)(busy->depth - busy->loop_height) : -1;
}
