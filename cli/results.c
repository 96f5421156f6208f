#include "cli/results.h"

#include "aggregate/recording.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/destination.h"
#include "cli/gate_message.h"
#include "cli/message.h"
#include "cli/terminal.h"
#include "output/views/changes.h"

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

const struct format *format_named(const char *name)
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

/* A launched command keeps standard output to itself, as with time(1), unless -f asks for it. */
static const char *default_output(const struct options *options)
{
    return options->sampling.command && !options->format ? "/dev/stderr" : "-";
}

bool results_check_run(const struct results *results, const struct run *run, const char *owner,
                       struct error *err)
{
    return report_check_run(&results->options->report, run, owner, err);
}

static bool check_live_run(const struct results *results, struct error *err)
{
    const struct sampler_config *sampling = &results->options->sampling;
    struct run run = {.counter_count = sampling->counter_count};
    for (size_t i = 0; i < sampling->counter_count; i++)
        run.counters[i].name = sampling->counters[i].name;
    return results_check_run(results, &run, "this run", err);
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
    return check_all_used(results, err) && (options->input_count > 0 || check_live_run(results, err))
               ? TAKE(results)
               : NULL;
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
    /* A mistyped function in --view shows only after the run. The samples are kept, to be rescued as a
     * recording. */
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

const struct options *results_options(const struct results *results)
{
    return results->options;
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
struct rendering {
    const struct profile *profile, *before;
    const struct command_writers *custom;
    const struct report_options *options;
    const struct format *format;
    struct selection *selection, *selection_before; /* made when first needed */
    struct gate *gate;                              /* likewise */
    const char *caveat;
    bool refused; /* the report cannot be made, wherever it is to go */
};

static void rendering_release(struct rendering *rendering)
{
    gate_destroy(rendering->gate);
    if (rendering->selection)
        selection_destroy(rendering->selection);
    if (rendering->selection_before)
        selection_destroy(rendering->selection_before);
}

/* Beside a run without the kernel's frames, each function that calls the kernel would seem to have changed.
 */
static bool only_one_has_kernel(const struct rendering *rendering)
{
    return rendering->before &&
           profile_has_kernel(rendering->before) != profile_has_kernel(rendering->profile);
}

static bool select_once(const struct rendering *rendering, const struct profile *profile,
                        struct selection **selection, struct error *err)
{
    if (!profile || *selection)
        return true;
    struct filters filters = rendering->options->filters;
    filters.no_kernel = only_one_has_kernel(rendering);
    *selection = selection_create(profile, &filters, err);
    return *selection;
}

static bool write_report(FILE *out, struct rendering *rendering, struct error *err)
{
    struct report report = {.options = rendering->options,
                            .colour = terminal_has_colour(fileno(out)),
                            .width = terminal_width(fileno(out)),
                            .caveat = &rendering->caveat};
    if (rendering->custom && format_is(rendering->format, "table"))
        return rendering->custom->table(out, &report, rendering->custom->context, err);
    if (rendering->custom && format_is(rendering->format, "json"))
        return rendering->custom->json(out, &report, rendering->custom->context, err);
    if (!select_once(rendering, rendering->profile, &rendering->selection, err) ||
        !select_once(rendering, rendering->before, &rendering->selection_before, err))
        return false;
    report.selection = rendering->selection;
    report.before = rendering->selection_before;
    if (report.options->has_gate && !rendering->gate)
        rendering->gate =
            gate_create(report.before, report.selection, report.options->metric, report.options->gate_share);
    report.gate = rendering->gate;
    if (report.before && !format_is(rendering->format, "table") && !format_is(rendering->format, "html"))
        rendering->caveat = changes_caveat(&report);
    return rendering->format->write(out, &report, err);
}

static bool render(FILE *out, void *context, struct error *err)
{
    struct rendering *rendering = context;
    bool written = write_report(out, rendering, err);
    rendering->refused = !written && !ferror(out);
    return written;
}

static bool write_to(const char *path, struct rendering *rendering)
{
    struct error ignored;
    SCOPED(destination_release) struct destination destination = {0};
    return destination_check(&destination, path, &ignored) &&
           destination_write(&destination, render, rendering, &ignored);
}

/* A rendering without a format saves a recording. */
static bool rescue_in(const char *folder, struct rendering *rendering)
{
    SCOPED(free_memory) char *private_folder = text_format("%s/stakeout-XXXXXX", folder);
    if (!mkdtemp(private_folder))
        return false;
    SCOPED(free_memory)
    char *path = text_format("%s/rescued%s", private_folder,
                             rendering->format ? rendering->format->suffix : RECORDING_SUFFIX);
    struct error ignored;
    if (rendering->format ? write_to(path, rendering)
                          : recording_save(path, false, rendering->profile, &ignored)) {
        message("the result was saved as %s instead", path);
        return true;
    }
    rmdir(private_folder);
    return false;
}

static bool rescue(struct rendering *rendering)
{
    const char *folders[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", "."};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i] && *folders[i] && rescue_in(folders[i], rendering))
            return true;
    return false;
}

/* Without the views and filters, which may be what failed. */
static void rescue_unfiltered(const struct rendering *failed)
{
    const struct report_options everything = {.metric = failed->options->metric,
                                              .filters.counter = failed->options->filters.counter};
    SCOPED(rendering_release)
    struct rendering rendering = {
        .profile = failed->profile, .custom = failed->custom, .options = &everything};
    if (rendering.profile && rendering.profile->samples.each && rescue(&rendering))
        return;
    rendering.format = format_named(rendering.custom ? "table" : "folded");
    if (rescue(&rendering))
        return;
    message("no file can be written, so the result follows");
    write_to("/dev/stderr", &rendering);
}

/* An empty table explains itself. Empty folded stacks would only make the next tool complain of its input. */
static void explain_empty_stacks(const struct rendering *rendering)
{
    if (!rendering->selection || rendering->before ||
        weight_ns(&rendering->selection->total, rendering->options->metric) > 0)
        return;
    if (rendering->selection->entry_count == 0)
        message("the stacks are empty: no samples %s",
                rendering->profile->tally_count ? "pass the filters" : "were taken");
    else if (rendering->options->metric == METRIC_COUNT)
        message("the stacks are empty: no %s were counted there", metric_name(rendering->options));
    else
        message("the stacks are empty: the threads %s; --metric wall shows where they were",
                rendering->options->metric == METRIC_CPU ? "used no CPU time" : "never waited");
}

static void explain_missing_counts(const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    if (run->counter_count > 0 && !selection_keeps_state(selection, STATE_RUNNING))
        message("all counts belong to the state running, which --state leaves out");
    for (size_t i = 0; i < run->counter_count; i++)
        if (run->counters[i].is_partial)
            message("only some of the merged recordings counted %s; its figures are theirs alone",
                    run->counters[i].name);
}

static int write_all(const struct results *results, struct rendering *rendering)
{
    int status = EXIT_SUCCESS;
    bool safe = !results_are_only_copy(results), wrote_stacks = false;
    for (size_t i = 0; i < results->output_count; i++) {
        struct error err;
        rendering->format = results->outputs[i].format;
        rendering->refused = false;
        if (destination_write(&results->outputs[i].destination, render, rendering, &err)) {
            wrote_stacks |= format_is(rendering->format, "folded") || format_is(rendering->format, "svg");
            continue;
        }
        status = message_error(&err);
        if (safe || (!rendering->refused && rescue(rendering)))
            continue;
        rescue_unfiltered(rendering);
        safe = true;
    }
    if (wrote_stacks)
        explain_empty_stacks(rendering);
    if (rendering->selection && !results->options->quiet)
        explain_missing_counts(rendering->selection);
    if (rendering->selection && rendering->selection->filters.no_kernel && !results->options->quiet)
        message("only one run has the kernel's frames, so they are left out, and count for their callers");
    if (rendering->caveat && !results->options->quiet)
        message("%s", rendering->caveat);
    int outcome = rendering->gate ? gate_message(rendering->gate, results->options) : EXIT_SUCCESS;
    return status ?: outcome;
}

int results_write(struct results *results, const struct profile *profile, const struct profile *before)
{
    SCOPED(rendering_release)
    struct rendering rendering = {.profile = profile, .before = before, .options = &results->options->report};
    return write_all(results, &rendering);
}

void results_rescue(const struct results *results, const struct profile *profile)
{
    rescue_unfiltered(&(struct rendering){.profile = profile, .options = &results->options->report});
}

int results_write_custom(struct results *results, const struct command_writers *custom,
                         const struct profile *profile)
{
    SCOPED(rendering_release)
    struct rendering rendering = {.profile = profile, .custom = custom, .options = &results->options->report};
    return write_all(results, &rendering);
}
