/* The formats that a report can be written in. A new one is one file and one row in format.c. */
#pragma once

#include "aggregate/selection.h"

#include <stdio.h>

enum sort_order { SORT_EXCLUSIVE, SORT_INCLUSIVE, SORT_NAME };

struct report_options {
    struct filters filters;
    enum metric metric;
    const char **views; /* as typed: "functions", "source=parse". None: the default */
    size_t view_count;
    enum sort_order sort;
    bool sorted;  /* false: the view may refine the default order, for people */
    bool limited; /* false: the format's default */
    size_t limit; /* 0: every row */
    const char *columns;
    const char **source_dirs;
    size_t source_dir_count;
    bool all_stacks; /* a dump folds no idle group */
    bool comparing;  /* the views are those of a comparison */
    bool has_gate;
    double gate_share; /* of --fail-above */
    /* The options that give these filters, a line for each, which the caller frees. NULL where there are
     * none. */
    char *(*spell_filters)(const struct filters *filters);
};

struct report {
    const struct selection *selection;
    const struct selection *before; /* in a comparison, where `selection` is the later run; or NULL */
    const struct gate *gate;        /* the outcome of --fail-above, or NULL */
    const struct report_options *options;
    bool colour;
    unsigned width;      /* of the terminal, or 0 for a file or a pipe */
    const char **caveat; /* unless NULL, gets what the user should know and the format has no room for */
};

/* Write errors are left in `out` for the caller to find. */
typedef bool report_writer(FILE *out, const struct report *report, struct error *err);

struct format {
    const char *name, *suffix;
    report_writer *write;
    bool binary;        /* not for a terminal */
    bool compares;      /* can show `before` too */
    bool needs_samples; /* whatever the views */
    bool needs_archive;
    bool shows_views; /* prints the tables of --view */
};

/* Ends with a row whose name is NULL. */
extern const struct format formats[];

/* Checks views and filters, so that a typing error is refused before sampling. */
bool report_check(const struct format *format, const struct report_options *options, struct error *err);
/* Checks the metric and the columns, which depend on the run's counters. `owner` names the run. */
bool report_check_run(const struct report_options *options, const struct run *run, const char *owner,
                      struct error *err);
/* As --metric spells it. */
const char *metric_name(const struct report_options *options);
/* Whether the profile must come with its samples in order, and with machine code and source. */
bool report_needs_samples(const struct format *format, const struct report_options *options);
bool report_needs_archive(const struct format *format, const struct report_options *options);
