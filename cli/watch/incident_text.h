/* What an incident's line and its recording say of it. */
#pragma once

#include "cli/incident_dump.h"
#include "cli/watch/incident.h"

struct incident_text {
    char *reasons; /* one line: "stall: thread 4121 ...; hang: Deadlock ..." */
    char *verdict; /* heads each report */
    char *dump;    /* or "" */
};

/* `clock_ns` is the Unix time of the run's start, and `start_ns` is where in the run the recording begins. */
struct incident_text incident_describe(const struct incident *incident, const struct incident_dump *dump,
                                       uint64_t clock_ns, uint64_t start_ns);
void incident_text_clear(struct incident_text *text);
