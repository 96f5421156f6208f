/* One look at one active thread: the decision whether it must be stopped, can be read as it rests, or has not
 * moved at all. */
#pragma once

#include "sampler/ptrace/thread_sampler.h"

enum look_outcome {
    LOOK_DONE,      /* it has been reported, or a stop has been asked for */
    LOOK_ELSEWHERE, /* it runs on another CPU: see follow_cpu() */
    LOOK_IDLE,
    LOOK_GONE,
};

enum look_outcome look_at(struct follow *follow, struct round *round);
