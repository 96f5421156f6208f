#include "aggregate/short_lives.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* The time that a process's threads do not explain is known a second late. Much later time is that of other
 * work. */
#define LONGEST_WAIT_NS (2 * NS_PER_S)

void running_stacks_add(struct running_stacks *running, uint32_t stack, uint64_t sample_count)
{
    running->sample_count += sample_count;
    if (stack != NO_ID && running->count < MOST_SHORT_LIFE_SAMPLES)
        running->stacks[running->count++] = stack;
}

static void drop_finished(struct underweight_samples *samples, uint64_t now_ns)
{
    while (samples->first < samples->count &&
           (!samples->items[samples->first].lacking_ns || samples->items[samples->first].until_ns < now_ns))
        samples->first++;
    if (samples->first <= samples->count / 2)
        return;
    samples->count -= samples->first;
    memmove(samples->items, samples->items + samples->first, samples->count * sizeof *samples->items);
    samples->first = 0;
}

void underweight_add(struct underweight_samples *samples, const struct running_stacks *running,
                     uint64_t cpu_ns, uint64_t period_ns, uint64_t now_ns)
{
    if (running->sample_count == 0 || running->sample_count > MOST_SHORT_LIFE_SAMPLES)
        return;
    drop_finished(samples, now_ns);
    /* It ended within a period of its last reading, so a larger difference is chance. */
    uint64_t lacking_ns = MIN(excess(running->sample_count * period_ns, cpu_ns), period_ns);
    for (size_t i = 0; i < running->count; i++)
        *APPEND(samples->items, samples->count) = (struct underweight_sample){
            running->stacks[i], lacking_ns / running->sample_count, now_ns + LONGEST_WAIT_NS};
}

uint64_t underweight_fill(struct underweight_samples *samples, uint64_t cpu_ns, uint64_t now_ns,
                          uint32_t *stack)
{
    drop_finished(samples, now_ns);
    if (samples->first == samples->count)
        return 0;
    struct underweight_sample *oldest = &samples->items[samples->first];
    uint64_t given_ns = MIN(cpu_ns, oldest->lacking_ns);
    oldest->lacking_ns -= given_ns;
    *stack = oldest->stack;
    return given_ns;
}

void underweight_clear(struct underweight_samples *samples)
{
    free(samples->items);
    *samples = (struct underweight_samples){0};
}
