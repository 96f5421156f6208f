/* A tracing thread's own timer. It fires on that thread's CPU, and it is the only way to put a deadline on
 * waitid() and PTRACE_SEIZE. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

struct alarm_timer {
    timer_t id;
    uint64_t deadline_ns;
};

struct alarm {
    struct alarm_timer next, later;
    pid_t tid;
};

/* Once, before any thread that will own an alarm is started. */
void alarm_install(void);

/* These are for the owning thread. */
bool alarm_open(struct alarm *alarm);
void alarm_close(struct alarm *alarm);
/* On the monotonic clock; 0 for never. */
void alarm_set(struct alarm *alarm, uint64_t deadline_ns);
/* Tells what the deadline after that will probably be, or 0; it may ring then in any case. Setting the
 * earliest timer of a CPU takes microseconds in a virtual machine, while a later one is nearly free. */
void alarm_foresee(struct alarm *alarm, uint64_t deadline_ns);
/* Makes sure that it will ring, and no later than this from now. */
void alarm_set_within(struct alarm *alarm, uint64_t delay_ns);
/* Until the alarm rings. */
void alarm_sleep(void);
/* Makes a system call, and abandons it with EINTR if the alarm rings, even if it has just succeeded. */
long alarm_guarded_syscall(long number, long first, long second, long third, long fourth);

/* From any thread. */
void alarm_ring(const struct alarm *alarm);
