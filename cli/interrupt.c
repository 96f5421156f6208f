#include "cli/interrupt.h"

#include "base/clock.h"

#include <signal.h>
#include <stdatomic.h>

/* timeout(1) and closing terminals send the same signal twice. */
#define SAME_REQUEST_NS NS_PER_S

static atomic_int first_signal;
static _Atomic uint64_t first_ns;

static void on_interrupt(int number)
{
    if (!first_signal) {
        first_ns = monotonic_ns();
        first_signal = number;
    } else if (number != SIGHUP && monotonic_ns() - first_ns > SAME_REQUEST_NS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void interrupt_catch(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, before;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup, the user wants the run to outlive the terminal. */
    if (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

int interrupt_signal(void)
{
    return first_signal;
}
