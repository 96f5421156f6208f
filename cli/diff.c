#include "aggregate/recording.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/results.h"

DEFINE_GUARD(release_profile, struct profile, profile_destroy)
DEFINE_GUARD(release_results, struct results, results_destroy)

static bool check_request(const struct options *options, struct error *err)
{
    if (options->input_count == 2)
        return true;
    fail_usage(err, "diff compares two recordings, not %zu", options->input_count);
    return fail_hint(err, "stakeout diff before.stakeout after.stakeout");
}

int diff_command(const struct options *typed)
{
    struct error err = {0};
    struct options options = *typed;
    options.report.comparing = true;
    if (!check_request(&options, &err))
        return message_error(&err);
    SCOPED(release_results) struct results *results = results_open(&options, &err);
    if (!results)
        return message_error(&err);

    SCOPED(release_profile)
    struct profile *before = recording_load(&options.inputs[0], 1, &options.symbols, &err);
    SCOPED(release_profile)
    struct profile *after = before ? recording_load(&options.inputs[1], 1, &options.symbols, &err) : NULL;
    return after ? results_write(results, after, before) : message_error(&err);
}
