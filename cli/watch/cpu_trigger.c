#include "cli/watch/cpu_trigger.h"

#include "base/clock.h"

/* Checkpoints come twice a second, and at the ends of spans. */
#define LEAST_READING_GAP_NS (400 * NS_PER_MS)
/* Of the limit. Use that hovers around it is one incident. */
#define CALM_SHARE 0.8

void cpu_trigger_end_process(struct cpu_trigger *trigger, const struct session_process *process)
{
    trigger->ended_ns += process->cpu_ns;
}

static double percent_between(struct cpu_reading from, struct cpu_reading to)
{
    return 100 * (double)excess(to.cpu_ns, from.cpu_ns) / (double)(to.time_ns - from.time_ns);
}

double cpu_trigger_check(struct cpu_trigger *trigger, const struct session *session)
{
    struct cpu_reading now = {session->checkpoint.time_ns,
                              trigger->ended_ns + session->checkpoint.unseen_children_ns};
    if (now.time_ns < trigger->last.time_ns + LEAST_READING_GAP_NS)
        return 0;
    for (uint32_t id = 0; id < session->process_count; id++)
        now.cpu_ns += session->processes[id].ended ? 0 : session->processes[id].cpu_ns;
    double percent = trigger->last.time_ns ? percent_between(trigger->before_last, now) : 0;
    bool was_high = trigger->is_high;
    trigger->is_high = percent > trigger->most_percent * (was_high ? CALM_SHARE : 1);
    trigger->is_near = !trigger->is_high && percent_between(trigger->last, now) > trigger->most_percent;
    trigger->before_last = trigger->last;
    trigger->last = now;
    return trigger->is_high && !was_high ? percent : 0;
}
