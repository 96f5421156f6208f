#include "sampler/launch.h"

#include "base/clock.h"
#include "base/compat.h"
#include "base/file.h"
#include "base/scope.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define LONGEST_AWAIT_NS (300 * NS_PER_MS)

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

/* Reaps the orphans that it has adopted, and at last the command. Returns the command's wait status. */
static int reap_children(struct launcher *launcher, pid_t command)
{
    int status = 0;
    for (siginfo_t ended = {0}; ended.si_pid != command;) {
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) < 0)
            _exit(EXIT_FAILURE);
        /* Once it is reaped, its own time cannot be told from its children's. */
        clockid_t clock;
        if (ended.si_pid == command && clock_getcpuclockid(command, &clock) == 0)
            launcher->command_ns = clock_ns(clock);
        struct rusage usage;
        if (waitpid(ended.si_pid, &status, 0) < 0 || getrusage(RUSAGE_CHILDREN, &usage) < 0)
            _exit(EXIT_FAILURE);
        launcher->reaped_ns =
            excess(timeval_to_ns(usage.ru_utime) + timeval_to_ns(usage.ru_stime), launcher->command_ns);
    }
    launcher->has_reaped_command = true;
    return status;
}

static _Noreturn void run_launcher(struct launcher *launcher, const struct sampler_config *config,
                                   const sigset_t *mask, int report_fd, int status_fd)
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
    close_all_but(&status_fd, 1, false);
    int status = reap_children(launcher, command);
    write_or_exit(status_fd, &status, sizeof status);
    _exit(EXIT_SUCCESS);
}

struct wire_launched launch_command(const struct sampler_config *config, const sigset_t *mask, int status_fd,
                                    const struct launcher **launcher)
{
    struct wire_launched launched = {.error = EAGAIN};
    int report[2];
    struct launcher *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || pipe2(report, O_CLOEXEC) < 0)
        return (struct wire_launched){.error = errno};
    pid_t pid = fork();
    if (pid == 0)
        run_launcher(shared, config, mask, report[1], status_fd);
    close(report[1]);
    /* The last message counts, and a successful exec closes the pipe. */
    while (TEMP_FAILURE_RETRY(read(report[0], &launched, sizeof launched)) > 0)
        continue;
    close(report[0]);
    shared->pid = pid;
    shared->command_pid = launched.pid;
    *launcher = shared;
    return launched;
}

bool launcher_await(const struct launcher *launcher)
{
    uint64_t until_ns = monotonic_ns() + LONGEST_AWAIT_NS;
    while (!launcher->has_reaped_command && monotonic_ns() < until_ns)
        nanosleep(&(struct timespec){.tv_nsec = 200 * NS_PER_US}, NULL);
    return launcher->has_reaped_command;
}
