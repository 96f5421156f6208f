#include "aggregate/annotate/source_file.h"
#include "aggregate/recording.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/results.h"
#include "cli/script.h"

#include <string.h>

/* One report: that of the command line, or of a script's line. */
struct job {
    struct options line;
    const struct options *options;
    struct results *results;
};

/* All are checked before the first is made. */
struct plan {
    struct script script;
    struct job *jobs;
    size_t job_count;
    struct profile *profile;
};

static void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->job_count; i++) {
        if (plan->jobs[i].results)
            results_destroy(plan->jobs[i].results);
        options_release(&plan->jobs[i].line);
    }
    free(plan->jobs);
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
    plan->jobs = allocate(plan->script.line_count, sizeof *plan->jobs);
    for (size_t i = 0; i < plan->script.line_count; i++) {
        const struct script_line *line = &plan->script.lines[i];
        struct job *job = &plan->jobs[plan->job_count++];
        job->options = &job->line;
        if (!options_parse_line(&job->line, options, line->words, line->word_count, err) ||
            !(job->results = results_open(job->options, err)) ||
            !check_outputs_are_new(job->options, &outputs, err))
            return script_blame(&plan->script, line, err);
    }
    return true;
}

static bool plan_reports(struct plan *plan, const struct options *options, struct error *err)
{
    if (options->script)
        return plan_script(plan, options, err);
    plan->jobs = NEW(struct job);
    plan->job_count = 1;
    *plan->jobs = (struct job){.options = options, .results = results_open(options, err)};
    return plan->jobs->results;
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

static int make_report(const struct job *job, struct profile *profile)
{
    int status = results_write(job->results, profile, NULL);
    const char *path = results_recording_path(job->results);
    if (path && job->options->archive_source)
        archive_sources(profile, &job->options->report);
    struct error err;
    if (path && !recording_save(path, job->options->force, profile, &err))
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
        if (unnamed[id] && *module->advice && *module->build_id)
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

static bool prints_table(const struct job *job)
{
    return job->options->output_count == 0 && !results_claim_stdout(job->results);
}

int report_command(const struct options *options)
{
    struct error err = {0};
    SCOPED(plan_clear) struct plan plan = {0};
    if (!plan_reports(&plan, options, &err) ||
        !(plan.profile = recording_load(options->inputs, options->input_count, &options->symbols, &err)))
        return message_error(&err);
    if (!options->quiet)
        tell_of_gaps(plan.profile, options);

    int status = EXIT_SUCCESS;
    bool printed = false;
    for (size_t i = 0; i < plan.job_count; i++) {
        if (printed && prints_table(&plan.jobs[i])) {
            putchar('\n');
            (void)fflush(stdout);
        }
        printed |= prints_table(&plan.jobs[i]);
        int outcome = make_report(&plan.jobs[i], plan.profile);
        if (outcome && options->script)
            message("%s:%u: this report failed", plan.script.name, plan.script.lines[i].number);
        status = status ?: outcome;
    }
    return status;
}
