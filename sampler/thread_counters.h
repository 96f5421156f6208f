/* Keeps each thread's and process's share of the kernel's accounting, and sends it to the front. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/socket_channel.h"

/* The kernel brings a running thread's time up to date at its own tick, and gives a start time in such steps.
 */
#define RUN_TIME_LAG_NS (10 * NS_PER_MS)

/* Reads the counters of a thread that is new to us. If it was born after this time since boot, all that they
 * show belongs to the run. */
bool counters_open(struct sampled_thread *thread, uint64_t born_after_ns);
/* Forgets what has been counted so far. A launched command keeps the page faults of its start. */
void counters_restart(struct sampled_thread *thread, bool launched);

/* Reads the thread's times now. False if it is gone. */
bool counters_read_times(struct sampled_thread *thread);
/* Reads its other counters too. */
void counters_read_all(struct sampled_thread *thread);
/* Also sets the observation's `run_ns`. */
void counters_add_sample(struct raw_sample *sample);
/* If it has changed. */
void counters_send(struct sampled_thread *thread, struct channel_writer *channel);
