#include "aggregate/annotate/source_file.h"
#include "aggregate/recording.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/results.h"
#include "cli/script.h"
#include "symbols/read_error.h"

#include <string.h>

/* One report: that of the command line, or of a script's line. */
struct planned_report {
    struct options line;
    const struct options *options;
    struct results *results;
};

/* All are checked before the first is made. */
struct plan {
    struct script script;
    struct planned_report *reports;
    size_t report_count;
    struct profile *profile;
};

static void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->report_count; i++) {
        if (plan->reports[i].results)
            results_destroy(plan->reports[i].results);
        options_release(&plan->reports[i].line);
    }
    free(plan->reports);
    script_clear(&plan->script);
    profile_destroy(plan->profile);
}

static bool check_outputs_are_new(const struct options *options, struct intern_table *taken,
                                  struct error *err)
{
    for (size_t i = 0; i < options->output_count; i++) {
        const char *path = options->outputs[i];
        bool added;
        intern(taken, path, strlen(path), &added);
        if (!added && strcmp(path, "-") != 0 && strncmp(path, "/dev/", strlen("/dev/")) != 0)
            return fail_usage(err, "an earlier report goes to %s too", path);
    }
    return true;
}

static bool plan_script(struct plan *plan, const struct options *options, struct error *err)
{
    if (!script_read(&plan->script, options->script, err))
        return false;
    SCOPED(intern_clear) struct intern_table outputs = {0};
    plan->reports = allocate(plan->script.line_count, sizeof *plan->reports);
    for (size_t i = 0; i < plan->script.line_count; i++) {
        const struct script_line *line = &plan->script.lines[i];
        struct planned_report *report = &plan->reports[plan->report_count++];
        report->options = &report->line;
        if (!options_parse_line(&report->line, options, line->words, line->word_count, err) ||
            !(report->results = results_open(report->options, err)) ||
            !check_outputs_are_new(report->options, &outputs, err))
            return script_locate_error(&plan->script, line, err);
    }
    return true;
}

static bool plan_reports(struct plan *plan, const struct options *options, struct error *err)
{
    if (options->script)
        return plan_script(plan, options, err);
    plan->reports = NEW(struct planned_report);
    plan->report_count = 1;
    *plan->reports = (struct planned_report){.options = options, .results = results_open(options, err)};
    return plan->reports->results;
}

static bool check_against_run(const struct plan *plan, const struct options *options, struct error *err)
{
    const char *owner = options->input_count == 1 ? options->inputs[0] : "the merged run";
    for (size_t i = 0; i < plan->report_count; i++)
        if (!results_check_run(plan->reports[i].results, &plan->profile->run, owner, err))
            return options->script && script_locate_error(&plan->script, &plan->script.lines[i], err);
    return true;
}

static void archive_sources(struct profile *profile, const struct report_options *options)
{
    struct source_search search = {options->source_dirs, options->source_dir_count};
    SCOPED(intern_clear) struct intern_table tried = {0};
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        for (const struct place *place = location->places; place < location->places + location->place_count;
             place++) {
            bool added;
            intern(&tried, (const void *)&place->file, sizeof place->file, &added);
            if (added && *place->file)
                source_file_archive(profile, location->module, place->file, &search);
        }
    }
}

static int make_report(const struct planned_report *report, struct profile *profile)
{
    int status = results_write(report->results, profile, NULL);
    const char *path = results_recording_path(report->results);
    if (path && report->options->archive_source)
        archive_sources(profile, &report->options->report);
    struct error err;
    if (path && !recording_save(path, report->options->force, profile, &err))
        return message_error(&err);
    return status;
}

/* Otherwise a --debug-dir with the wrong build would do nothing, silently. */
static void tell_of_missing_symbols(const struct profile *profile)
{
    SCOPED(free_memory) bool *unnamed = allocate(profile->module_count, sizeof *unnamed);
    for (uint32_t id = 0; id < profile->function_count; id++)
        if (!profile->functions[id].named && profile->functions[id].module != NO_ID)
            unnamed[profile->functions[id].module] = true;
    for (uint32_t id = 0; id < profile->module_count; id++) {
        const struct profile_module *module = &profile->modules[id];
        if (advice_is_read_error(module->advice))
            message("%s", module->advice);
        else if (unnamed[id] && *module->advice && *module->build_id)
            message("found no symbols for %s, build-id %s", module->name, module->build_id);
    }
}

static void tell_of_gaps(const struct profile *profile, const struct options *options)
{
    for (size_t i = 0; i < options->input_count; i++)
        if (!recording_finished(profile, i))
            message("%s was cut short, or is still being written; this is what it holds", options->inputs[i]);
    if (options->symbols.debug_dir_count > 0 || options->symbols.debuginfod)
        tell_of_missing_symbols(profile);
}

static bool prints_table(const struct planned_report *report)
{
    return report->options->output_count == 0 && !results_claim_stdout(report->results);
}

int report_command(const struct options *options)
{
    struct error err = {0};
    SCOPED(plan_clear) struct plan plan = {0};
    if (!plan_reports(&plan, options, &err) ||
        !(plan.profile = recording_load(options->inputs, options->input_count, &options->symbols, &err)) ||
        !check_against_run(&plan, options, &err))
        return message_error(&err);
    if (!options->quiet)
        tell_of_gaps(plan.profile, options);

    int status = EXIT_SUCCESS;
    bool printed = false;
    for (size_t i = 0; i < plan.report_count; i++) {
        if (printed && prints_table(&plan.reports[i])) {
            putchar('\n');
            (void)fflush(stdout);
        }
        printed |= prints_table(&plan.reports[i]);
        int outcome = make_report(&plan.reports[i], plan.profile);
        if (outcome && options->script)
            message("%s:%u: this report failed", plan.script.name, plan.script.lines[i].number);
        status = status ?: outcome;
    }
    return status;
}
