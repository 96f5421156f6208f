/* Where a running thread's time goes, by a few samples of its stack. */
#pragma once

#include "sampler/sampler_client.h"

enum { SAMPLES_KEPT = 64, LEVELS_KEPT = 64 };

/* The inner ends of a thread's first samples. Zeroed at first. */
struct kept_stacks {
    struct kept_stack {
        struct frame *frames; /* leaf first */
        size_t depth;
    } * stacks;
    size_t count;
};

void kept_stacks_add(struct kept_stacks *kept, const struct frame *frames, size_t depth);
void kept_stacks_clear(struct kept_stacks *kept);

struct hot_frames {
    const struct frame *frames; /* of one sample, from the hot function outwards */
    size_t depth;               /* 0 where no function is in most of the samples */
    size_t samples;             /* that have this function */
};

/* The innermost function that more than half of the samples are in. */
struct hot_frames find_hot_frames(const struct session *session, const struct kept_stacks *kept);
