/* The counters of a run, as metrics. */
#pragma once

#include "aggregate/profile.h"

/* The counter's index, under either of perf's names for it; or NO_ID. */
uint32_t counter_find(const struct run *run, const char *name);
/* The same for the user's choice of a metric. Fails with the metrics that `owner`, as "this run", has. */
bool counter_choose(const struct run *run, const char *name, const char *owner, uint32_t *counter,
                    struct error *err);
/* Whether a name from a recording is fit for a key in JSON and CSV. */
bool counter_name_is_valid(const char *name);
/* "page_faults" for "page-faults". The caller frees it. */
char *counter_key(const char *name);

/* With this many of each, the ratio's standard error is 14%. */
enum { FEWEST_IPC_SAMPLES = 100 };

struct ipc_counters {
    uint32_t instructions, cycles;
};

/* False unless the run counted both, in the same code and throughout. */
bool ipc_counters_find(const struct run *run, struct ipc_counters *found);
/* NAN where too few samples support it. */
double instructions_per_cycle(const struct ipc_counters *counters, const struct counts *counts);
