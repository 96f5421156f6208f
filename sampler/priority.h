/* Getting the calling thread onto the CPU the moment that its timer fires. */
#pragma once

#include "sampler/protocol.h"

/* Takes the best that is allowed: MODE_REALTIME, MODE_SHORT_SLICE or, with neither, MODE_PINNED. */
enum stop_mode priority_raise(void);
/* For the rest of our work: it then never preempts the target, and is next in line when that one's slice ends
 * or another CPU falls idle. */
void priority_give_way(void);
/* For a thread that should be punctual, but wake on an idle CPU where there is one. */
void priority_be_prompt(void);
bool priority_pin(int cpu);
/* The mode that a CPU worker would get. Leaves the calling thread pinned, with its priority raised. */
enum stop_mode priority_probe(void);
