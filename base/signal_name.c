#include "base/signal_name.h"

#include "base/memory.h"

#include <signal.h>
#include <stdio.h>

#define NAMED(signal) [signal] = #signal

struct signal_name signal_name(int number)
{
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT),   NAMED(SIGILL),  NAMED(SIGTRAP),  NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1), NAMED(SIGSEGV),  NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),   NAMED(SIGCHLD), NAMED(SIGCONT),  NAMED(SIGSTOP),
        NAMED(SIGTSTP), NAMED(SIGTTIN), NAMED(SIGTTOU),   NAMED(SIGURG),  NAMED(SIGXCPU),  NAMED(SIGXFSZ),
        NAMED(SIGPROF), NAMED(SIGIO),   NAMED(SIGVTALRM), NAMED(SIGPWR),  NAMED(SIGWINCH), NAMED(SIGSYS),
    };
    struct signal_name name;
    if ((unsigned)number < COUNT_OF(names) && names[number])
        snprintf(name.text, sizeof name.text, "%s", names[number]);
    else
        snprintf(name.text, sizeof name.text, "signal %hhu", (unsigned char)number);
    return name;
}
