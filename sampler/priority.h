/* Getting the calling thread onto the CPU the moment that its timer fires. */
#pragma once

#include "sampler/events.h"

/* Takes the best that is allowed: MODE_REALTIME, MODE_SHORT_SLICE or, with neither, MODE_PINNED. */
enum stop_mode priority_raise(void);
/* An ordinary thread's share of the CPU, but sooner after it wakes. */
bool priority_shorten_slice(void);
bool priority_pin(int cpu);
/* The mode that a stopper would get. Leaves the calling thread pinned, with its priority raised. */
enum stop_mode priority_probe(void);
