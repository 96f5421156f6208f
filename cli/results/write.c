/* Writes the results, and saves elsewhere what a failure would lose. */
#include "aggregate/recording.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/results/outputs.h"
#include "cli/terminal.h"

/* One rendering of the results. */
struct job {
    const struct profile *profile, *before;
    const struct own_writers *own;
    const struct report_options *options;
    const struct format *format;
    struct selection *selection, *selection_before; /* made when first needed */
    bool refused;                                   /* the report cannot be made, wherever it is to go */
};

static void job_release(struct job *job)
{
    if (job->selection)
        selection_destroy(job->selection);
    if (job->selection_before)
        selection_destroy(job->selection_before);
}

static bool select_once(const struct job *job, const struct profile *profile, struct selection **selection,
                        struct error *err)
{
    if (profile && !*selection)
        *selection = selection_create(profile, &job->options->filters, err);
    return !profile || *selection;
}

static bool write_report(FILE *out, struct job *job, struct error *err)
{
    struct report report = {.options = job->options,
                            .colour = terminal_has_colour(fileno(out)),
                            .width = terminal_width(fileno(out))};
    if (job->own && format_is(job->format, "table"))
        return job->own->table(out, &report, job->own->context, err);
    if (job->own && format_is(job->format, "json"))
        return job->own->json(out, &report, job->own->context, err);
    if (!select_once(job, job->profile, &job->selection, err) ||
        !select_once(job, job->before, &job->selection_before, err))
        return false;
    report.selection = job->selection;
    report.before = job->selection_before;
    return job->format->write(out, &report, err);
}

static bool render(FILE *out, void *context, struct error *err)
{
    struct job *job = context;
    bool written = write_report(out, job, err);
    job->refused = !written && !ferror(out);
    return written;
}

static bool write_to(const char *path, struct job *job)
{
    struct error ignored;
    SCOPED(destination_release) struct destination destination = {0};
    return destination_check(&destination, path, &ignored) &&
           destination_write(&destination, render, job, &ignored);
}

/* A job without a format saves a recording. */
static bool rescue_in(const char *folder, struct job *job)
{
    SCOPED(free_memory) char *private_folder = text_format("%s/stakeout-XXXXXX", folder);
    if (!mkdtemp(private_folder))
        return false;
    SCOPED(free_memory)
    char *path =
        text_format("%s/rescued%s", private_folder, job->format ? job->format->suffix : RECORDING_SUFFIX);
    struct error ignored;
    if (job->format ? write_to(path, job) : recording_save(path, false, job->profile, &ignored)) {
        message("the result was saved as %s instead", path);
        return true;
    }
    rmdir(private_folder);
    return false;
}

static bool rescue(struct job *job)
{
    const char *folders[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", "."};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i] && *folders[i] && rescue_in(folders[i], job))
            return true;
    return false;
}

/* Without the views and filters, which may be what failed. */
static void rescue_unfiltered(const struct job *failed)
{
    const struct report_options everything = {.metric = failed->options->metric};
    SCOPED(job_release)
    struct job job = {.profile = failed->profile, .own = failed->own, .options = &everything};
    if (job.profile && job.profile->samples.each && rescue(&job))
        return;
    job.format = format_named(job.own ? "table" : "folded");
    if (rescue(&job))
        return;
    message("no file can be written, so the result follows");
    write_to("/dev/stderr", &job);
}

/* A table says so itself, but a reader of stacks would only complain of its input. */
static void explain_empty_stacks(const struct job *job)
{
    if (!job->selection || job->before || weight_ns(&job->selection->total, job->options->metric) > 0)
        return;
    if (job->selection->entry_count == 0)
        message("the stacks are empty: no samples %s",
                job->profile->tally_count ? "pass the filters" : "were taken");
    else
        message("the stacks are empty: the threads %s; --metric wall shows where they were",
                job->options->metric == METRIC_CPU ? "used no CPU time" : "never waited");
}

static int write_all(const struct results *results, struct job *job)
{
    int status = EXIT_SUCCESS;
    bool safe = !results_are_only_copy(results), wrote_stacks = false;
    for (size_t i = 0; i < results->output_count; i++) {
        struct error err;
        job->format = results->outputs[i].format;
        job->refused = false;
        if (destination_write(&results->outputs[i].destination, render, job, &err)) {
            wrote_stacks |= format_is(job->format, "folded") || format_is(job->format, "svg");
            continue;
        }
        status = message_error(&err);
        if (safe || (!job->refused && rescue(job)))
            continue;
        rescue_unfiltered(job);
        safe = true;
    }
    if (wrote_stacks)
        explain_empty_stacks(job);
    return status;
}

int results_write(struct results *results, const struct profile *profile, const struct profile *before)
{
    SCOPED(job_release)
    struct job job = {.profile = profile, .before = before, .options = &results->options->report};
    return write_all(results, &job);
}

void results_rescue(const struct results *results, const struct profile *profile)
{
    rescue_unfiltered(&(struct job){.profile = profile, .options = &results->options->report});
}

int results_write_own(struct results *results, const struct own_writers *own, const struct profile *profile)
{
    SCOPED(job_release)
    struct job job = {.profile = profile, .own = own, .options = &results->options->report};
    return write_all(results, &job);
}
