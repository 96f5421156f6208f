/* Finds processes by --name. The pattern must match a process's name, or its command line from within the
 * program's own name on, as in a title. So "nginx" does not find `tail -f nginx.log`, and ".*nginx" does. */
#pragma once

#include "base/error.h"
#include "base/timed_task.h"

#include <regex.h>

struct name_pattern {
    regex_t expression;
    pid_t front_pid;               /* it and its descendants never match */
    struct worker_process *reader; /* of command lines, for a caller that may start no thread; or NULL */
};

enum name_match { NAME_NO_MATCH, NAME_IN_ARGUMENTS, NAME_MATCHES };

/* Sets only the expression. Clear it only after a success. */
bool name_pattern_compile(struct name_pattern *pattern, const char *typed, struct error *err);
void name_pattern_clear(struct name_pattern *pattern);
enum name_match name_pattern_match(const struct name_pattern *pattern, pid_t pid);

/* Goes on looking while a run lasts. Set the pattern, and zero the rest. */
struct name_search {
    struct name_pattern pattern;
    struct name_candidate *candidates; /* every process, at the last search; sorted */
    size_t candidate_count;
    uint64_t searched_ns, cost_ns; /* when that was, since boot; and its CPU time */
};

struct thread_table;

/* Adds those that have begun to match, and tells the front of any that we may not attach to. Returns whether
 * it has added one. Call it at each pass: it keeps its own cost low. */
bool name_search_add_new(struct name_search *search, struct thread_table *table);
