#include "cli/watch/incident.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

/* An incident is over after this much time without trouble, which its file shows too. */
#define CALM_NS NS_PER_S
/* The file does not wait for trouble that goes on and on. */
#define LONGEST_OPEN_NS (5 * NS_PER_S)
/* Nor may such trouble hide new trouble for ever. */
#define LONGEST_INCIDENT_NS (60 * NS_PER_S)

const char *trigger_name(enum trigger trigger)
{
    static const char *const names[TRIGGER_COUNT] = {"stall", "cpu", "hang", "end", "signal"};
    return names[trigger];
}

bool incident_raise(struct incident *incident, enum trigger trigger, const char *process_name,
                    const char *reason, uint64_t now_ns)
{
    bool goes_on = now_ns < incident->calm_ns && now_ns < incident->time_ns + LONGEST_INCIDENT_NS;
    bool has_duration = trigger == TRIGGER_STALL || trigger == TRIGGER_CPU;
    incident_prolong(incident, now_ns);
    if (!incident->is_open && goes_on && has_duration)
        return false;
    if (!incident->is_open)
        *incident = (struct incident){true, now_ns, incident->calm_ns, trigger,
                                      .process_name = text_copy(process_name)};
    incident->reasons[trigger] = incident->reasons[trigger] ?: text_copy(reason);
    return true;
}

void incident_prolong(struct incident *incident, uint64_t now_ns)
{
    incident->calm_ns = now_ns + CALM_NS;
}

bool incident_is_due(const struct incident *incident, uint64_t now_ns)
{
    return incident->is_open &&
           (now_ns >= incident->calm_ns || now_ns >= incident->time_ns + LONGEST_OPEN_NS);
}

void incident_close(struct incident *incident)
{
    incident->is_open = false;
    free(TAKE(incident->process_name));
    for (enum trigger trigger = 0; trigger < TRIGGER_COUNT; trigger++)
        free(TAKE(incident->reasons[trigger]));
}
