#include "cli/run_finish.h"

#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/run_messages.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

enum { COMMAND_GRACE_MS = 1000, EXIT_SIGNALLED = 128 };

int finish_results(struct live_run *run, struct results *results, const struct command_writers *custom)
{
    const struct error *trouble = &run_session(run)->trouble;
    const struct profile *profile = !custom || results_need_profile(results) ? run_profile(run) : NULL;
    struct error err;
    int status = run_close_recording(run, &err) ? EXIT_SUCCESS : message_error(&err);
    if (status != EXIT_SUCCESS)
        results_rescue(results, profile);
    status = results_write_custom(results, custom, profile) ?: status;
    print_module_troubles(run_session(run));
    return trouble->message[0] ? message_error(trouble) : status;
}

int finish_profile(struct live_run *run, struct results *results, bool quiet)
{
    run_look_for_hang(run);
    int status = finish_results(run, results, NULL);
    if (!quiet)
        print_run_messages(run_session(run), run_profile(run));
    return status;
}

int await_command(const struct session *session)
{
    struct pollfd ended = {.fd = session_command_fd(session), .events = POLLIN};
    /* After Ctrl-C we keep waiting, since the command got it too. SIGTERM and SIGHUP may have reached only
     * us. */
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
