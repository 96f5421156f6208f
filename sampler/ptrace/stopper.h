/* One thread of ours that wakes at each tick and looks at the active threads of its CPU. Waking by its own
 * timer on the target's CPU is what makes a sample fall where the target really was. */
#pragma once

#include "sampler/ptrace/cpu_workers.h"

/* `cpu` may be NO_CPU. Sets the workers's `failed` and `ending` if the thread cannot be started. */
struct stopper *stopper_start(struct cpu_workers *workers, int cpu);

/* From any thread. */
void stopper_adopt(struct stopper *stopper, struct follow *follow);
void stopper_wake(struct stopper *stopper);
