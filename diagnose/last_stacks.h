/* A launched command that has died of a signal during the run, as its threads were last sampled. */
#pragma once

#include "diagnose/diagnosis.h"

/* NULL unless it has. The session must stay as it is until diagnosis_destroy(). */
struct diagnosis *diagnose_command_death(struct target *target, const struct session *session);

/* "the command (pid 4121) died of SIGSEGV (Segmentation fault)". The caller frees it. */
char *describe_command_death(pid_t pid, int wait_status);
