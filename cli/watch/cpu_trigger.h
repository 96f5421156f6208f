/* --cpu: the CPU time of all targets over the last second, by the kernel's count. */
#pragma once

#include "sampler/sampler_client.h"

/* Set `most_percent`, and zero the rest. */
struct cpu_trigger {
    double most_percent;
    uint64_t ended_ns; /* what the processes that have ended used */
    struct cpu_reading {
        uint64_t time_ns, cpu_ns;
    } last, before_last;
    bool is_high; /* it has passed the limit, and not come well below it since */
    bool is_near; /* it has been above the limit for half a second */
};

void cpu_trigger_end_process(struct cpu_trigger *trigger, const struct session_process *process);
/* Call it at each checkpoint. Gives the percentage if that has just become high, and otherwise 0. */
double cpu_trigger_check(struct cpu_trigger *trigger, const struct session *session);
