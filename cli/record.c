#include "base/scope.h"
#include "cli/closing.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "diagnose/diagnosis.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

enum { STEP_MS = 100, COMMAND_GRACE_MS = 1000, EXIT_SIGNALLED = 128 };

DEFINE_GUARD(end_results, struct results, results_destroy)
DEFINE_GUARD(end_run, struct live_run, run_destroy)

static void sample(struct live_run *run, const struct options *options)
{
    struct progress progress = progress_for(options);
    while (run_step(run, STEP_MS))
        progress_show(&progress, run_session(run));
    progress_erase(&progress);
}

static int deliver(struct live_run *run, struct results *results, const struct options *options)
{
    const struct session *session = run_session(run);
    struct profile *profile = run_profile(run);
    struct error err;
    SCOPED(free_memory) char *verdict = diagnose_proven_hang(session);
    profile->run.verdict = profile_lines(profile, verdict);
    int status = run_close_recording(run, &err) ? EXIT_SUCCESS : message_error(&err);
    status = results_write(results, profile, NULL) ?: status;
    if (!options->quiet)
        closing_print(session, profile);
    return session->trouble.message[0] ? message_error(&session->trouble) : status;
}

int await_command(const struct session *session)
{
    struct pollfd ended = {.fd = session_command_fd(session), .events = POLLIN};
    /* Ctrl-C has reached the command too. These two may have been meant for us alone. */
    while (interrupt_signal() != SIGTERM && interrupt_signal() != SIGHUP &&
           poll(&ended, 1, COMMAND_GRACE_MS) <= 0)
        continue;
    if (poll(&ended, 1, COMMAND_GRACE_MS) <= 0) {
        message("the command (pid %d) is still running", session->command_pid);
        return EXIT_SIGNALLED + interrupt_signal();
    }
    int status = session_command_status(session);
    return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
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
    int status = deliver(run, results, options);
    return options->sampling.command ? await_command(run_session(run)) ?: status : status;
}
