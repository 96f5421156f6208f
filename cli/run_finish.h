/* What record, dump and top do once sampling has ended. */
#pragma once

#include "cli/results.h"
#include "cli/run.h"
#include "diagnose/diagnosis.h"

/* Plus the signal's number, as in a shell. */
enum { EXIT_SIGNALLED = 128 };

DEFINE_GUARD(destroy_diagnosis, struct diagnosis, diagnosis_destroy)

/* Completes the recording and writes the other results, with `custom` as for results_write_custom(), or NULL.
 * Returns the exit status. */
int finish_results(struct live_run *run, struct results *results, const struct command_writers *custom);
/* The same for a timed run, with a check for a hang before, and the closing line after. */
int finish_profile(struct live_run *run, struct results *results, bool quiet);
/* NULL unless the launched command has died of a signal during the run, and we have not had that one too. */
struct diagnosis *diagnose_death(const struct session *session);
/* Waits for the launched command to end, and returns its status as a shell would give it. Reports a death by
 * a signal, with the last stacks. */
int await_command(const struct session *session);
