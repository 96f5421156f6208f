#include "cli/results.h"

#include "aggregate/recording.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/destination.h"
#include "cli/message.h"
#include "cli/terminal.h"

#include <string.h>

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

static const struct format *format_named(const char *name)
{
    const struct format *format = formats;
    while (format->name && strcmp(format->name, name) != 0)
        format++;
    return format;
}

static bool format_is(const struct format *format, const char *name)
{
    return format == format_named(name);
}

static bool has_ending(const char *path, const char *suffix)
{
    size_t length = strlen(path), wanted = strlen(suffix);
    return length >= wanted && strcasecmp(path + length - wanted, suffix) == 0;
}

/* The longest ending wins: NAME.speedscope.json is not `json`. */
static const struct format *format_by_ending(const char *path)
{
    const struct format *best = NULL;
    for (const struct format *format = formats; format->name; format++)
        if (has_ending(path, format->suffix) && (!best || strlen(format->suffix) > strlen(best->suffix)))
            best = format;
    return best;
}

static bool refuse_ending(const char *path, struct error *err)
{
    char endings[256], *end = endings;
    for (const struct format *format = formats; format->name; format++)
        end += sprintf(end, "%s ", format->suffix);
    fail_usage(err, "cannot tell the format of %s from its ending", path);
    return fail_hint(err, "name one with -f, or end it in one of %s" RECORDING_SUFFIX, endings);
}

static bool choose_format(const struct options *options, struct output *output, const char *path, bool alone,
                          struct error *err)
{
    output->format = format_by_ending(path);
    if (options->format && (alone || !output->format))
        output->format = format_named(options->format);
    if (output->format)
        return true;
    const char *dot = strrchr(path_base_name(path), '.');
    if (dot && dot[strspn(dot, ".0123456789")] && !output->destination.stream)
        return refuse_ending(path, err);
    output->format = format_named("table");
    return true;
}

static bool check_output(const struct results *results, const struct output *output, struct error *err)
{
    const struct format *format = output->format;
    if (format->binary && destination_is_terminal(&output->destination)) {
        fail_usage(err, "%s is a binary format, and would garble the terminal", format->name);
        return fail_hint(err, "write it to a file: -o NAME%s", format->suffix);
    }
    if (results->options->command == COMMAND_DIFF && !format->compares)
        return fail_usage(err, "%s cannot show a comparison", format->name);
    for (const struct output *other = results->outputs; other < output; other++)
        if (!output->destination.stream && !other->destination.stream &&
            strcmp(other->destination.path, output->destination.path) == 0)
            return fail_usage(err, "-o %s and -o %s are one file", other->destination.name,
                              output->destination.name);
    return report_check(format, &results->options->report, err);
}

static bool add_output(struct results *results, const char *path, bool alone, struct error *err)
{
    struct output *output = APPEND(results->outputs, results->output_count);
    return destination_check(&output->destination, path, err) &&
           choose_format(results->options, output, path, alone, err) && check_output(results, output, err);
}

static bool add_recording(struct results *results, const char *path, struct error *err)
{
    if (results->options->command == COMMAND_DIFF)
        return fail_usage(err, "a comparison cannot be kept as the recording %s", path);
    if (results->recording_path)
        return fail_usage(err, "-o %s and -o %s: one recording is enough", results->recording_path, path);
    results->recording_path = path;
    return report_check(format_named("table"), &results->options->report, err);
}

static bool check_all_used(const struct results *results, struct error *err)
{
    const struct options *options = results->options;
    if (options->archive_source && !results->recording_path && options->command != COMMAND_TOP)
        return fail_usage(
            err, "--archive-source needs a recording to put the source in: -o NAME" RECORDING_SUFFIX);
    for (size_t i = 0; i < results->output_count; i++)
        if (options->format && format_is(results->outputs[i].format, options->format))
            return true;
    if (!options->format)
        return true;
    fail_usage(err, "-f %s has nowhere to go: each -o has its format by its ending", options->format);
    return fail_hint(err, "to have it on standard output too, add -o -");
}

/* Standard output is a launched command's own, as with time(1), unless -f asks for it. */
static const char *default_output(const struct options *options)
{
    return options->sampling.command && !options->format ? "/dev/stderr" : "-";
}

struct results *results_open(const struct options *options, struct error *err)
{
    SCOPED(end_results) struct results *results = NEW(struct results);
    results->options = options;
    for (size_t i = 0; i < options->output_count; i++)
        if (has_ending(options->outputs[i], RECORDING_SUFFIX) &&
            !add_recording(results, options->outputs[i], err))
            return NULL;
    bool alone = options->output_count - (results->recording_path != NULL) == 1;
    for (size_t i = 0; i < options->output_count; i++)
        if (options->outputs[i] != results->recording_path &&
            !add_output(results, options->outputs[i], alone, err))
            return NULL;
    if (options->output_count == 0 && !add_output(results, default_output(options), true, err))
        return NULL;
    return check_all_used(results, err) ? TAKE(results) : NULL;
}

void results_destroy(struct results *results)
{
    if (!results)
        return;
    for (size_t i = 0; i < results->output_count; i++)
        destination_release(&results->outputs[i].destination);
    free(results->outputs);
    free(results);
}

const char *results_recording_path(const struct results *results)
{
    return results->recording_path;
}

/* Whether the samples are lost unless they are written now. */
static bool results_are_only_copy(const struct results *results)
{
    return results->options->input_count == 0 && !results->recording_path;
}

bool results_need_samples(const struct results *results)
{
    const struct report_options *report = &results->options->report;
    /* A function's name is found wrong only after the run, which is then rescued as a recording. */
    for (size_t i = 0; i < report->view_count; i++)
        if (strchr(report->views[i], '=') && results_are_only_copy(results))
            return true;
    for (size_t i = 0; i < results->output_count; i++)
        if (report_needs_samples(results->outputs[i].format, report))
            return true;
    return false;
}

bool results_need_archive(const struct results *results)
{
    for (size_t i = 0; i < results->output_count; i++)
        if (report_needs_archive(results->outputs[i].format, &results->options->report))
            return true;
    return false;
}

bool results_need_profile(const struct results *results)
{
    for (size_t i = 0; i < results->output_count; i++)
        if (!format_is(results->outputs[i].format, "table") && !format_is(results->outputs[i].format, "json"))
            return true;
    return results->recording_path;
}

bool results_claim_stdout(const struct results *results)
{
    for (size_t i = 0; i < results->output_count; i++)
        if (results->outputs[i].destination.fd == STDOUT_FILENO &&
            !format_is(results->outputs[i].format, "table"))
            return true;
    return false;
}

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
