/* A tracing thread's own timer. It fires on that thread's CPU, and it is the only way to put a deadline on
 * waitid() and PTRACE_SEIZE. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

struct alarm {
    timer_t timer;
    pid_t tid;
    uint64_t deadline_ns;
};

/* Once, before any thread that will own an alarm is started. */
void alarm_install(void);

/* These are for the owning thread. */
bool alarm_open(struct alarm *alarm);
void alarm_close(struct alarm *alarm);
/* On the monotonic clock; 0 for never. */
void alarm_set(struct alarm *alarm, uint64_t deadline_ns);
/* Makes sure that it will ring, and no later than this from now. */
void alarm_set_within(struct alarm *alarm, uint64_t delay_ns);
/* Until the alarm rings. */
void alarm_sleep(void);
/* Makes a system call, and abandons it with EINTR if the alarm rings, even if it has just succeeded. */
long alarm_guarded_syscall(long number, long first, long second, long third, long fourth);

/* From any thread. */
void alarm_ring(const struct alarm *alarm);
