#include "attach/alarm.h"

#include "base/clock.h"
#include "base/compat.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

enum { ALARM_SIGNAL = SIGURG };

static _Thread_local sigjmp_buf abandon;

static sigset_t alarm_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, ALARM_SIGNAL);
    return signals;
}

/* Returning would not do: the ring may come just before the call begins, and the kernel restarts
 * PTRACE_SEIZE whatever the handler's flags. The jump leaves the signal blocked. */
static void on_alarm(int signal)
{
    (void)signal;
    siglongjmp(abandon, 1);
}

void alarm_install(void)
{
    sigset_t signals = alarm_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    sigaction(ALARM_SIGNAL, &(struct sigaction){.sa_handler = on_alarm}, NULL);
}

bool alarm_open(struct alarm *alarm)
{
    *alarm = (struct alarm){.tid = gettid()};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL};
    event.sigev_notify_thread_id = alarm->tid;
    return timer_create(CLOCK_MONOTONIC, &event, &alarm->next.id) == 0 &&
           timer_create(CLOCK_MONOTONIC, &event, &alarm->later.id) == 0;
}

void alarm_close(struct alarm *alarm)
{
    timer_delete(alarm->next.id);
    timer_delete(alarm->later.id);
}

static void arm(struct alarm_timer *timer, uint64_t deadline_ns)
{
    if (deadline_ns == timer->deadline_ns && (deadline_ns == 0 || deadline_ns > monotonic_ns()))
        return;
    timer->deadline_ns = deadline_ns;
    timer_settime(timer->id, TIMER_ABSTIME, &(struct itimerspec){.it_value = ns_to_timespec(deadline_ns)},
                  NULL);
}

void alarm_set(struct alarm *alarm, uint64_t deadline_ns)
{
    if (deadline_ns && deadline_ns == alarm->later.deadline_ns) {
        struct alarm_timer spent = alarm->next;
        alarm->next = alarm->later;
        alarm->later = spent;
    }
    arm(&alarm->next, deadline_ns);
}

void alarm_foresee(struct alarm *alarm, uint64_t deadline_ns)
{
    arm(&alarm->later, deadline_ns);
}

void alarm_set_within(struct alarm *alarm, uint64_t delay_ns)
{
    uint64_t now_ns = monotonic_ns();
    if (alarm->next.deadline_ns <= now_ns || alarm->next.deadline_ns > now_ns + delay_ns)
        alarm_set(alarm, now_ns + delay_ns);
}

void alarm_sleep(void)
{
    sigset_t signals = alarm_signals();
    sigwaitinfo(&signals, NULL);
}

long alarm_guarded_syscall(long number, long first, long second, long third, long fourth)
{
    sigset_t signals = alarm_signals();
    if (sigsetjmp(abandon, 0)) {
        errno = EINTR;
        return -1;
    }
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    long result = syscall(number, first, second, third, fourth, 0L);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return result;
}

void alarm_ring(const struct alarm *alarm)
{
    tgkill(getpid(), alarm->tid, ALARM_SIGNAL);
}
