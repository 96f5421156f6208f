/* What the dumps of live processes and of a core share. */
#pragma once

#include "cli/results.h"
#include "cli/run.h"
#include "diagnose/diagnosis.h"

/* Starts a run whose observations go to `progress`. */
struct live_run *dump_start_run(const struct options *options, struct sampler_config sampling,
                                const struct results *results, struct dump_samples *progress,
                                struct error *err);
/* Does what the verdict and the stacks will need, while the sampler works. */
void dump_prepare_names(const struct session *session);
/* Writes all outputs, once the run has ended. Returns the exit status. */
int dump_deliver(struct live_run *run, struct results *results, const struct diagnosis *diagnosis);

/* dump_core.c. For `options->inputs[0]`. */
int dump_core(const struct options *options, struct results *results);
