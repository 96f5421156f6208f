/* Turns what a run reports into incidents, each with its dump. */
#pragma once

#include "cli/incident_dump.h"
#include "cli/watch/cpu_trigger.h"
#include "cli/watch/hang_trigger.h"
#include "cli/watch/incident.h"
#include "cli/watch/main_processes.h"
#include "cli/watch/stall_trigger.h"

struct triggers {
    const struct options *options;
    struct main_processes processes;
    struct stall_trigger *stall; /* or NULL */
    struct cpu_trigger cpu;
    struct hang_trigger hang;
    uint64_t checkpoint_ns; /* the last that was looked at */
    struct incident incident;
    struct incident_dump dump;
    bool awaits_dump; /* until there are enough samples */
};

/* From here on SIGUSR1 is a trigger. Clear them also after a failure. */
bool triggers_begin(struct triggers *triggers, const struct options *options, struct error *err);
void triggers_clear(struct triggers *triggers);

void triggers_observe(struct triggers *triggers, const struct session *session, uint32_t thread);
void triggers_end_thread(struct triggers *triggers, uint32_t thread);
void triggers_end_process(struct triggers *triggers, const struct session *session, uint32_t id);
/* Once the session has finished: if a signal has ended the launched command, its incident says so. */
void triggers_note_death(struct triggers *triggers, const struct session *session);

/* Call it whenever the session has been pumped. Returns how soon it wants to be called again. */
uint64_t triggers_check(struct triggers *triggers, const struct session *session);
/* Once the open incident has been written. */
void triggers_close_incident(struct triggers *triggers);
