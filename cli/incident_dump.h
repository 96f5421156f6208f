/* A dump from the run that is going on anyway: of an incident in watch, or on top's key. */
#pragma once

#include "diagnose/diagnosis.h"
#include "diagnose/dump_samples.h"
#include "diagnose/suspects.h"

/* Zeroed at first. */
struct incident_dump {
    struct dump_samples samples;
    struct suspects suspects; /* of the verdict */
    bool is_collecting;
    char *verdict, *text; /* both NULL until one has been taken */
    uint64_t taken_ns;    /* from the start of the run */
    bool is_late;         /* it was taken after its stall */
    /* The same of a launched command that has died of a signal, from its last samples; or NULL. */
    char *death_verdict, *death_text;
};

void incident_dump_clear(struct incident_dump *dump);

/* Only several samples tell a thread that spins from one that works. So that a dump need not wait for them,
 * they are collected from when trouble is near. */
void incident_dump_collect(struct incident_dump *dump, bool is_wanted);
void incident_dump_observe(struct incident_dump *dump, const struct session *session, uint32_t thread);
void incident_dump_end_thread(struct incident_dump *dump, uint32_t thread);
bool incident_dump_has_enough(const struct incident_dump *dump, const struct session *session);

/* Replaces the one that it has, unless no thread is left. */
void incident_dump_take(struct incident_dump *dump, const struct session *session, bool native, bool is_late);
void incident_dump_add_death(struct incident_dump *dump, const struct diagnosis *death, bool native);
void incident_dump_drop(struct incident_dump *dump);
