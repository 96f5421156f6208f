/* What opening the results hands to writing them. */
#pragma once

#include "cli/results.h"
#include "cli/results/destination.h"

struct output {
    struct destination destination;
    const struct format *format;
};

struct results {
    const struct options *options;
    struct output *outputs;
    size_t output_count;
    const char *recording_path;
};

const struct format *format_named(const char *name);

static inline bool format_is(const struct format *format, const char *name)
{
    return format == format_named(name);
}

/* Whether the samples are gone unless they are written now. */
bool results_are_only_copy(const struct results *results);
