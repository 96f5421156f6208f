#include "base/scope.h"
#include "cli/commands.h"
#include "cli/kill_command.h"
#include "cli/message.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/run_finish.h"

enum { STEP_MS = 100 };

static void sample(struct live_run *run, const struct options *options)
{
    struct progress progress = progress_for(options);
    for (bool warned = false; run_step(run, STEP_MS);) {
        if (!warned && run_recording_error(run)) {
            progress_erase(&progress);
            message("%s; sampling goes on", run_recording_error(run));
            warned = true;
        }
        progress_show(&progress, run_session(run));
    }
    progress_erase(&progress);
}

int record_command(const struct options *options)
{
    struct error err;
    SCOPED(end_results) struct results *results = results_open(options, &err);
    if (!results)
        return message_error(&err);
    struct run_request request = {
        .options = options,
        .sampling = options->sampling,
        .recording_path = results_recording_path(results),
        .keep_samples = results_need_samples(results),
        .keep_archive = results_need_archive(results),
    };
    request.sampling.command_stdout_to_stderr = results_claim_stdout(results);
    SCOPED(end_run) struct live_run *run = run_start(&request, &err);
    if (!run)
        return message_error(&err);
    sample(run, options);
    int status = finish_profile(run, results, options->quiet);
    if (options->kill && kill_command(run_session(run)))
        return status;
    return options->sampling.command ? await_command(run_session(run)) ?: status : status;
}
