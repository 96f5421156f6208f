#include "cli/run_finish.h"

#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/run_messages.h"
#include "cli/terminal.h"
#include "diagnose/last_stacks.h"
#include "output/dump/dump.h"
#include "target/live/live_target.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

enum { COMMAND_GRACE_MS = 1000, MOST_LAST_STACKS = 5 };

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

struct diagnosis *diagnose_death(const struct session *session)
{
    struct target *target = live_target_create();
    SCOPED(destroy_diagnosis) struct diagnosis *death = diagnose_command_death(target, session);
    live_target_destroy(target);
    return death && death->signal != interrupt_signal() ? TAKE(death) : NULL;
}

/* It comes before any hang of the command's children. */
static void add_death_to_verdict(struct live_run *run)
{
    SCOPED(destroy_diagnosis) struct diagnosis *death = diagnose_death(run_session(run));
    if (!death)
        return;
    struct profile *profile = run_profile(run);
    SCOPED(free_memory) char *lines = diagnosis_verdict(death);
    SCOPED(free_memory) char *verdict = text_format("%s%s", lines, profile->run.verdict);
    profile->run.verdict = profile_lines(profile, verdict);
    profile_mark_diagnosed(profile, death);
}

int finish_profile(struct live_run *run, struct results *results, bool quiet)
{
    run_look_for_hang(run);
    add_death_to_verdict(run);
    int status = finish_results(run, results, NULL);
    if (!quiet)
        print_run_messages(run_session(run), run_profile(run));
    return status;
}

static void print_death(const struct session *session, int status)
{
    SCOPED(free_memory) char *text = describe_command_death(session->command_pid, status);
    SCOPED(destroy_diagnosis) struct diagnosis *death = diagnose_death(session);
    bool has_stacks = death && death->group_count > 0;
    message("%s", text);
    if (!has_stacks)
        return;
    message("its last samples follow; they need not show where it died, as `stakeout dump CORE` does");
    dump_write_stacks(stderr, death, MOST_LAST_STACKS, terminal_has_colour(STDERR_FILENO),
                      terminal_width(STDERR_FILENO));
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
    if (WIFSIGNALED(status) && WTERMSIG(status) != interrupt_signal())
        print_death(session, status);
    return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}
