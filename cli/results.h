/* Where results go: a standard stream, or the `-o` files. Opened before sampling, so that a bad one is
 * refused first. */
#pragma once

#include "base/scope.h"
#include "cli/options.h"

/* `name` is one of formats[]. */
const struct format *format_named(const char *name);

struct results *results_open(const struct options *options, struct error *err);
const struct options *results_options(const struct results *results);
/* For results from recordings, once they are loaded: refuses a metric or a column that the run lacks. `owner`
 * names it. results_open() has checked this for a live run. */
bool results_check_run(const struct results *results, const struct run *run, const char *owner,
                       struct error *err);
void results_destroy(struct results *results);
DEFINE_GUARD(end_results, struct results, results_destroy)

/* The `-o NAME.stakeout` that was asked for, or NULL. The caller writes it, as the run goes. */
const char *results_recording_path(const struct results *results);
bool results_need_samples(const struct results *results);
bool results_need_archive(const struct results *results);
/* Whether a format other than `table` goes to stdout. */
bool results_claim_stdout(const struct results *results);

/* Writes every output but the recording, and prints what fails. A file that was there survives a failure.
 * `before` is NULL except in a comparison. Returns the exit status. */
int results_write(struct results *results, const struct profile *profile, const struct profile *before);
/* For a run whose recording could not be completed: saves its stacks elsewhere, and says where. */
void results_rescue(const struct results *results, const struct profile *profile);

/* For a command with text and JSON of its own, as dump has. They take the place of `table` and `json`. */
struct command_writers {
    /* `report` gives the options, colour and width, and has no selection. Write errors are left in `out`. */
    bool (*table)(FILE *out, const struct report *report, void *context, struct error *err);
    bool (*json)(FILE *out, const struct report *report, void *context, struct error *err);
    void *context;
};

/* Whether an output, the recording included, is in a format other than those two. */
bool results_need_profile(const struct results *results);
/* As results_write(). `profile` may be NULL where it is not needed. */
int results_write_custom(struct results *results, const struct command_writers *custom,
                         const struct profile *profile);
