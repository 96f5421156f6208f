/* How long the kernel takes for its steps around a stop. Each is an upper bound for a virtual machine, where
 * those steps are slowest, and lies far below any timeslice: that gap is what the comparisons rely on. */
#pragma once

#include "base/clock.h"

/* From the timer's interrupt, which takes the thread off its CPU, to our first reading of the clock. */
#define TIMER_LATENCY_NS (20 * NS_PER_US)

/* The CPU time in which a woken thread gets from its sleep to the end of its call. */
#define CALL_RETURN_NS (30 * NS_PER_US)

/* One context switch, with the waking of an idle CPU. A longer wait for a CPU is other threads' doing. */
#define CONTEXT_SWITCH_NS (100 * NS_PER_US)

/* To wake, list a process's threads, and hand a new one to its CPU's worker. */
#define LISTING_LEAD_NS (400 * NS_PER_US)

/* What a stop at a call's entry or exit costs a followed thread. */
#define CALL_STOP_NS (20 * NS_PER_US)

/* What is booked to a woken thread before its call goes on. */
#define SWITCH_IN_NS (3 * NS_PER_US)

/* To start this much of a timeout again costs no more than the kernel's own tick at 100 Hz. */
#define BRIEF_WAIT_NS (10 * NS_PER_MS)

/* A thread that has run for ten such ticks, and gained no system time, seldom makes a call. */
#define CLEAR_OF_CALLS_NS (100 * NS_PER_MS)
