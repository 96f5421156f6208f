#include "cli/top/history.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#include <stdlib.h>
#include <string.h>

void history_add(struct history *history, const struct profile *profile)
{
    struct tally_reading *readings = history->readings;
    free(readings[HISTORY_LENGTH - 1].weights);
    free(readings[HISTORY_LENGTH - 1].counts);
    memmove(readings + 1, readings, (HISTORY_LENGTH - 1) * sizeof *readings);
    readings[0] = (struct tally_reading){
        profile->run.duration_ns, allocate(profile->tally_count, sizeof(struct weight)), profile->tally_count,
        duplicate(profile->counts, profile->counts_count * sizeof *profile->counts), profile->counts_count};
    for (uint32_t id = 0; id < profile->tally_count; id++)
        readings[0].weights[id] = profile->tallies[id].weight;
}

void history_copy(struct history *copy, const struct history *history)
{
    history_clear(copy);
    *copy = *history;
    for (struct tally_reading *reading = copy->readings; reading < copy->readings + HISTORY_LENGTH; reading++)
        if (reading->weights) {
            reading->weights = duplicate(reading->weights, reading->tally_count * sizeof *reading->weights);
            reading->counts = duplicate(reading->counts, reading->counts_count * sizeof *reading->counts);
        }
}

void history_clear(struct history *history)
{
    for (size_t i = 0; i < HISTORY_LENGTH; i++) {
        free(history->readings[i].weights);
        free(history->readings[i].counts);
    }
    *history = (struct history){0};
}

static struct weight gained(const struct tally_reading *from, const struct tally_reading *to, uint32_t id)
{
    struct weight before = id < from->tally_count ? from->weights[id] : (struct weight){0},
                  now = to->weights[id];
    return (struct weight){excess(now.samples, before.samples), excess(now.wall_ns, before.wall_ns),
                           excess(now.cpu_ns, before.cpu_ns),
                           .system_ns = excess(now.system_ns, before.system_ns)};
}

static struct counts *counts_gained(const struct tally_reading *from, const struct tally_reading *to)
{
    struct counts *counts = duplicate(to->counts, to->counts_count * sizeof *counts);
    for (uint32_t id = 0; id < from->counts_count; id++)
        for (size_t i = 0; i < MAX_COUNTERS; i++) {
            counts[id].events[i] -= from->counts[id].events[i];
            counts[id].samples[i] -= from->counts[id].samples[i];
        }
    return counts;
}

/* Time that had to wait for a sample is counted late, and some of it then belongs before the window. */
static void fit_threads_into(struct profile *part, uint64_t length_ns)
{
    SCOPED(free_memory) uint64_t *wall_ns = allocate(part->thread_count, sizeof *wall_ns);
    for (uint32_t id = 0; id < part->tally_count; id++)
        wall_ns[part->tallies[id].thread] += part->tallies[id].weight.wall_ns;
    for (struct tally *tally = part->tallies; tally < part->tallies + part->tally_count; tally++)
        if (part->threads[tally->thread].tid != 0 && wall_ns[tally->thread] > length_ns)
            tally->weight = weight_share(&tally->weight, length_ns, wall_ns[tally->thread]);
}

/* A thread that has stayed in one wait throughout the window is idle, whatever it did before. */
static void mark_idle_threads(struct profile *part)
{
    bool *seen = allocate(part->thread_count, sizeof *seen);
    for (uint32_t id = 0; id < part->thread_count; id++)
        part->threads[id].ran = false;
    for (const struct tally *tally = part->tallies; tally < part->tallies + part->tally_count; tally++) {
        if (!weight_has_time(&tally->weight))
            continue;
        part->threads[tally->thread].ran |= seen[tally->thread] || tally->state <= STATE_RUNNABLE;
        seen[tally->thread] = true;
    }
    free(seen);
}

struct profile_window history_window(const struct history *history, const struct profile *profile,
                                     bool whole_run)
{
    const struct tally_reading *to = history->readings,
                               *from = whole_run ? &(struct tally_reading){0} : to + HISTORY_LENGTH - 1;
    struct profile part = *profile;
    part.run.duration_ns = to->time_ns;
    part.threads = duplicate(profile->threads, profile->thread_count * sizeof *part.threads);
    part.tallies = allocate(to->tally_count, sizeof *part.tallies);
    part.tally_count = 0;
    part.counts = counts_gained(from, to);
    part.counts_count = to->counts_count;
    for (uint32_t id = 0; id < to->tally_count; id++) {
        struct tally tally = profile->tallies[id];
        tally.weight = gained(from, to, id);
        tally.counts = tally.counts <= to->counts_count ? tally.counts : 0;
        if (weight_has_time(&tally.weight) || tally.counts)
            part.tallies[part.tally_count++] = tally;
    }
    fit_threads_into(&part, to->time_ns - from->time_ns);
    if (from->time_ns > 0)
        mark_idle_threads(&part);
    return (struct profile_window){part, to->time_ns - from->time_ns};
}

void window_release(struct profile_window *window)
{
    free(window->profile.threads);
    free(window->profile.tallies);
    free(window->profile.counts);
}
