/* The processes whose end is a trigger: those of -p, a launched command, and those of --name whose parent is
 * not sampled. Workers and helpers come and go without one. */
#pragma once

#include "cli/options.h"

/* Zeroed at first. */
struct main_processes {
    bool *is_main; /* by the session's id */
    size_t count;
    char *name; /* of the first that lives, or that last did; or NULL */
};

void main_processes_clear(struct main_processes *processes);
/* For a process that has just been reported. Returns whether it is one. */
bool main_processes_add(struct main_processes *processes, const struct session *session, uint32_t id,
                        const struct options *options);
/* What to call the service in the name of a file. */
const char *main_processes_name(struct main_processes *processes, const struct session *session);
