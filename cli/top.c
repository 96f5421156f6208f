#include "base/scope.h"
#include "cli/commands.h"
#include "cli/conclude.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/results.h"
#include "cli/top/held_output.h"
#include "cli/top/screen.h"
#include "cli/top/watch.h"

#include <poll.h>

enum { OUTPUT_POLL_MS = 100 };

static bool check_views(const struct options *options, struct error *err)
{
    if (options->report.view_count > 1)
        return fail_usage(err, "top shows one view at a time; the key v goes to the next");
    if (report_needs_samples(&formats[0], &options->report))
        return fail_usage(err, "top cannot show the view %s live", options->report.views[0]);
    return true;
}

static int relay_command(const struct session *session, int held)
{
    struct pollfd command = {.fd = session_command_fd(session), .events = POLLIN};
    off_t shown = 0;
    while (!interrupt_signal() && poll(&command, 1, OUTPUT_POLL_MS) <= 0)
        held_output_show(held, &shown);
    int status = await_command(session);
    held_output_show(held, &shown);
    return status;
}

int top_command(const struct options *options)
{
    struct error err;
    SCOPED(end_results) struct results *results = results_open(options, &err);
    if (!results || !check_views(options, &err) || !screen_check(&err))
        return message_error(&err);
    /* The key that saves a recording may come at any time. */
    struct run_request request = {options, options->sampling, results_recording_path(results),
                                  .keep_samples = true, .keep_archive = true};
    SCOPED(close_fd) int held = -1;
    SCOPED(end_run)
    struct live_run *run =
        options->sampling.command ? run_start_held(&request, &held, &err) : run_start(&request, &err);
    if (!run)
        return message_error(&err);
    int status = top_watch(run, options, &err) ? EXIT_SUCCESS : message_error(&err);
    run_stop(run);
    /* What stays on the terminal is the whole run's table, as after `record`. */
    status = conclude_profile(run, results, options->quiet) ?: status;
    return options->sampling.command ? relay_command(run_session(run), held) ?: status : status;
}
