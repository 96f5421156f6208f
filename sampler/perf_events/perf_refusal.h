/* Whether the kernel allows the perf events that a run asks for and, if not, the real cause and its cure. */
#pragma once

#include "sampler/protocol.h"

/* Tries them on the calling thread, and on each target. */
bool perf_check(const struct sampler_config *config, struct error *err);
/* The names of the counters that work here; the caller frees the text. NULL where all perf events are
 * refused. */
char *perf_working_counters(const char *separator, struct error *err);

/* What perf_check() finds out about a refusal, for perf_explain(). */
struct perf_facts {
    const char *option; /* that asks for the event */
    bool needs_kernel;
    int error;
    bool is_filtered; /* by seccomp */
    bool has_perf;    /* the kernel */
    long paranoid;
    bool we_are_root, has_perfmon, has_sys_admin, capability_obtainable;
};

/* Fills in the message, and returns false. Makes no system call, so tests can give it any facts. */
bool perf_explain(const struct perf_facts *facts, struct error *err);
