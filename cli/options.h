/* The command line, parsed and checked. */
#pragma once

#include "output/format.h"
#include "sampler/session.h"

struct options {
    struct sampler_config sampling; /* its pids are as typed, until run_start() has checked them */
    struct symbol_search symbols;
    struct report_options report;
    const char *format; /* or NULL */
    const char **outputs, **labels, **inputs;
    size_t output_count, label_count, input_count;
    const char *script;
    const char *invocation; /* the whole command line */
    bool force, archive_source, quiet;
};
