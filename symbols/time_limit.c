#include "symbols/time_limit.h"

#include "base/clock.h"
#include "base/compat.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static void jump_out(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    if (info->si_code == SI_TIMER)
        siglongjmp(*(sigjmp_buf *)info->si_value.sival_ptr, 1);
}

static void install_handler(void)
{
    struct sigaction action = {.sa_sigaction = jump_out, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    sigaction(SIGVTALRM, &action, NULL);
}

void run_with_time_limit(void (*work)(void *context), void *context, uint64_t limit_ns)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);

    sigjmp_buf way_out;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, .sigev_value.sival_ptr = &way_out};
    event.sigev_notify_thread_id = gettid();
    timer_t timer;
    /* Where a sandbox has no such timers, honest input must still be served. */
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0) {
        work(context);
        return;
    }
    if (sigsetjmp(way_out, 0) == 0) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value = ns_to_timespec(limit_ns)}, NULL);
        work(context);
    }
    timer_delete(timer);
}
