#include "sampler/launch.h"

#include "base/compat.h"
#include "base/file.h"
#include "base/scope.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static void write_or_exit(int fd, const void *message, size_t size)
{
    if (write(fd, message, size) < 0)
        _exit(EXIT_FAILURE);
}

static _Noreturn void become_command(const struct sampler_config *config, const sigset_t *mask, int report_fd)
{
    struct wire_launched launched = {.pid = getpid()};
    write_or_exit(report_fd, &launched, sizeof launched);
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (config->command_stdout_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(config->command[0], config->command);
    launched.error = errno;
    write_or_exit(report_fd, &launched, sizeof launched);
    _exit(EXIT_FAILURE);
}

static _Noreturn void run_launcher(const struct sampler_config *config, const sigset_t *mask, int report_fd,
                                   int status_fd)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "stakeout-launch");
    /* Ignored, it would have the kernel throw the status away; the command inherits what we were given. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t command = fork();
    if (command == 0) {
        signal(SIGCHLD, on_child);
        become_command(config, mask, report_fd);
    }
    close_all_but(status_fd, false);
    int status;
    for (pid_t ended; (ended = wait(&status)) != command;)
        if (ended < 0)
            _exit(EXIT_FAILURE);
    write_or_exit(status_fd, &status, sizeof status);
    _exit(EXIT_SUCCESS);
}

struct wire_launched launch_command(const struct sampler_config *config, const sigset_t *mask, int status_fd,
                                    pid_t *launcher_pid)
{
    struct wire_launched launched = {.error = EAGAIN};
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return (struct wire_launched){.error = errno};
    *launcher_pid = fork();
    if (*launcher_pid == 0)
        run_launcher(config, mask, report[1], status_fd);
    close(report[1]);
    /* The last message counts, and a successful exec closes the pipe. */
    while (TEMP_FAILURE_RETRY(read(report[0], &launched, sizeof launched)) > 0)
        continue;
    close(report[0]);
    return launched;
}
