#include "aggregate/recording.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/results.h"

DEFINE_GUARD(release_profile, struct profile, profile_destroy)

static bool check_request(const struct options *options, struct error *err)
{
    if (options->input_count == 2)
        return true;
    fail_usage(err, "diff compares two recordings, not %zu", options->input_count);
    return fail_hint(err, "stakeout diff before.stakeout after.stakeout");
}

int diff_command(const struct options *options)
{
    struct error err = {0};
    struct options diff = *options;
    diff.report.comparing = true;
    if (!check_request(&diff, &err))
        return message_error(&err);
    SCOPED(end_results) struct results *results = results_open(&diff, &err);
    if (!results)
        return message_error(&err);

    SCOPED(release_profile)
    struct profile *before = recording_load(&diff.inputs[0], 1, &diff.symbols, &err);
    SCOPED(release_profile)
    struct profile *after = before ? recording_load(&diff.inputs[1], 1, &diff.symbols, &err) : NULL;
    if (!after || !results_check_run(results, &before->run, diff.inputs[0], &err) ||
        !results_check_run(results, &after->run, diff.inputs[1], &err))
        return message_error(&err);
    return results_write(results, after, before);
}
