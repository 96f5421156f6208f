/* What `--view` names. A new one is a file in output/views/ that defines `const struct view NAME_view`, and
 * one row in view.c. output/views/functions.c is the smallest example. */
#pragma once

#include "output/table.h"

struct view_request {
    const struct selection *selection;
    const struct report_options *options;
    const char *argument; /* what followed "=", in a view that takes one */
    bool for_people;      /* true for text, false for JSON and CSV */
};

struct view {
    const char *name;
    const char *argument;    /* "FUNCTION", or NULL where it takes none */
    const char *description; /* a few words, for help */
    const struct column *columns;
    /* Adds rows, titles and notes to an empty table with those columns. The caller sorts and limits it. */
    bool (*fill)(struct table *table, const struct view_request *request, struct error *err);
    bool (*check)(struct error *err); /* whether this build can show it; or NULL */
    bool needs_samples, needs_archive;
    bool idle_apart; /* for people, the selection leaves out idle threads, which get a table of
                        their own */
};

/* Ends with NULL. */
extern const struct view *const views[];

/* The view that "NAME" or "NAME=ARGUMENT" means. `argument` comes to point into `typed`, or is NULL. */
const struct view *view_find(const char *typed, const char **argument, struct error *err);

/* The shaped tables of a report's views, linked by `next`. */
struct table *report_tables(const struct report *report, bool for_people, struct error *err);

/* These refuse views, and then columns, that do not exist. */
bool views_check(const struct report_options *options, struct error *err);
bool columns_check(const struct report_options *options, const struct run *run, struct error *err);
/* The views as typed, or the default one. */
const char *const *views_asked(const struct report_options *options, size_t *count);
