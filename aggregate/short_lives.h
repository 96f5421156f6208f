/* A thread that lives for a few ticks, or less than one, uses most of its CPU time before it is found or
 * after its last reading. A tick meets it running as often as that time is long, so each such sample stands
 * for a whole period. What it lacks of that is made up from CPU time of its process that has no sample. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A thread that is met running more often has nearly all of its time in its own samples. */
enum { MOST_SHORT_LIFE_SAMPLES = 4 };

/* One thread's running samples. A zeroed one is empty. */
struct running_stacks {
    uint64_t sample_count;
    size_t count;
    uint32_t stacks[MOST_SHORT_LIFE_SAMPLES]; /* of those that were taken at their tick */
};

/* `stack` is NO_ID for samples that stand only for their thread's own time. */
void running_stacks_add(struct running_stacks *running, uint32_t stack, uint64_t sample_count);

/* One process's samples that weigh less than a period, oldest first. A zeroed one is empty. */
struct underweight_samples {
    struct underweight_sample {
        uint32_t stack;
        uint64_t lacking_ns, until_ns;
    } * items;
    size_t first, count;
};

/* For a thread that was born in the run, and has ended with `cpu_ns` in its own samples. */
void underweight_add(struct underweight_samples *samples, const struct running_stacks *running,
                     uint64_t cpu_ns, uint64_t period_ns, uint64_t now_ns);
/* Gives the oldest sample up to `cpu_ns`, and returns how much that was: 0 once none is left. */
uint64_t underweight_fill(struct underweight_samples *samples, uint64_t cpu_ns, uint64_t now_ns,
                          uint32_t *stack);
void underweight_clear(struct underweight_samples *samples);
