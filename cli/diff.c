#include "aggregate/recording.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/results.h"

DEFINE_GUARD(release_profile, struct profile, profile_destroy)

static struct profile *load_side(const struct options *options, const struct results *results,
                                 const char *const *paths, size_t count, const char *option,
                                 struct error *err)
{
    SCOPED(release_profile)
    struct profile *profile = recording_load_repetitions(paths, count, &options->symbols, err);
    if (!profile || !results_check_run(results, &profile->run, count == 1 ? *paths : option, err))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (recording_finished(profile, i))
            continue;
        /* A part of a command's run would pass for a faster one. */
        if (options->report.has_gate && profile->run.launched) {
            fail(err, "--fail-above cannot judge %s: it was cut short, or is still being written", paths[i]);
            return NULL;
        }
        if (!options->quiet)
            message("%s was cut short, or is still being written; this is what it holds", paths[i]);
    }
    return TAKE(profile);
}

int diff_command(const struct options *options)
{
    struct error err = {0};
    struct options diff = *options;
    diff.report.comparing = true;
    SCOPED(end_results) struct results *results = results_open(&diff, &err);
    if (!results)
        return message_error(&err);

    size_t before_count = diff.before_count ?: 1;
    SCOPED(release_profile)
    struct profile *before = load_side(&diff, results, diff.inputs, before_count, "--before", &err);
    if (!before)
        return message_error(&err);
    SCOPED(release_profile)
    struct profile *after = load_side(&diff, results, diff.inputs + before_count,
                                      diff.input_count - before_count, "--after", &err);
    return after ? results_write(results, after, before) : message_error(&err);
}
