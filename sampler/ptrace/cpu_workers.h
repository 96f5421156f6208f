/* The sample source that stops threads: a worker thread of ours on each CPU on which the target runs, started
 * when first needed. It wakes at each tick and samples the active threads of its CPU. Waking by its own timer
 * on that CPU is what makes a sample fall where the target really was. In a run without stops there is
 * one worker, on no CPU in particular: it reads the blocked threads, and the perf events of the others. */
#pragma once

#include "sampler/sample_source.h"

struct sample_source *cpu_workers_create(const struct source_setup *setup);
