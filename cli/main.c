#include "base/memory.h"
#include "base/scope.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/message.h"
#include "cli/named_targets.h"
#include "sampler/perf_events/perf_refusal.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#ifdef __GLIBC__
#include <nss.h>
#endif

static int (*const commands[COMMAND_COUNT])(const struct options *options) = {
    [COMMAND_RECORD] = record_command, [COMMAND_DUMP] = dump_command, [COMMAND_TOP] = top_command,
    [COMMAND_REPORT] = report_command, [COMMAND_DIFF] = diff_command, [COMMAND_WATCH] = watch_command,
};

/* Otherwise the first file that we open would become that stream. A closed stderr discards what is written
 * to it. A closed stdin or stdout still fails when it is used. A launched command finds all three as they
 * were. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && (fd != STDERR_FILENO || open("/dev/null", O_WRONLY | O_CLOEXEC) < 0))
            open("/", O_RDONLY | O_CLOEXEC);
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

/* Makes the write fail instead of killing us. A launched command would inherit SIG_IGN, but not a handler. */
static void survive(int signal_number)
{
    if (signal(signal_number, do_nothing) == SIG_IGN)
        signal(signal_number, SIG_IGN);
}

static int finish_printing(void)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return EXIT_SUCCESS;
    message("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILURE;
}

static int list_events(void)
{
    struct error err;
    SCOPED(free_memory) char *names = perf_working_counters("\n", &err);
    if (!names)
        return message_error(&err);
    puts(names);
    return finish_printing();
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    survive(SIGPIPE);
    survive(SIGXFSZ);
#if defined(STAKEOUT_STATIC) && defined(__GLIBC__)
    /* Any other source of user names is a library, built for the host's glibc and not for ours. */
    __nss_configure_lookup("passwd", "files");
#endif

    /* Called by the shells' completion, and by the build. */
    if (argc > 2 && strcmp(argv[1], "__complete") == 0) {
        completion_print(argv + 2, (size_t)argc - 2);
        return finish_printing();
    }
    if (argc == 2 && strcmp(argv[1], "__manual") == 0) {
        manual_print(stdin);
        return finish_printing();
    }

    SCOPED(options_release) struct options options = {0};
    struct error err;
    if (!options_parse(&options, argc, argv, &err))
        return message_error(&err);
    if (options.lists_events)
        return list_events();
    if (options.help)
        help_print(&options);
    else if (options.version)
        help_print_version();
    else if (options.name && !add_named_targets(&options, &err))
        return message_error(&err);
    else
        return commands[options.command](&options);
    return finish_printing();
}
