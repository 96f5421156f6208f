/* Decides which triggers are one incident, and when its file is due. Times count from the start of the run.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum trigger { TRIGGER_STALL, TRIGGER_CPU, TRIGGER_HANG, TRIGGER_END, TRIGGER_SIGNAL, TRIGGER_COUNT };

/* As in the names of files: "stall", "cpu", ... */
const char *trigger_name(enum trigger trigger);

/* The latest one. Zeroed at first. */
struct incident {
    bool is_open; /* its file is still to be written */
    uint64_t time_ns;
    uint64_t calm_ns; /* from when it is over, unless more trouble comes */
    /* The rest is only for an open one. */
    enum trigger trigger; /* the first */
    char *process_name;
    pid_t stalled_tid;            /* that its reason names, or 0 */
    char *reasons[TRIGGER_COUNT]; /* the first of each kind, or NULL */
};

/* Opens an incident, or adds to the open one. False for trouble that belongs to one that has been written. */
bool incident_raise(struct incident *incident, enum trigger trigger, const char *process_name,
                    const char *reason, uint64_t now_ns);
/* The trouble that has been raised still goes on. */
void incident_prolong(struct incident *incident, uint64_t now_ns);
bool incident_is_due(const struct incident *incident, uint64_t now_ns);
void incident_close(struct incident *incident);
