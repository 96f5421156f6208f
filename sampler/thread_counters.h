/* Keeps each thread's and process's share of the kernel's accounting, and sends it to the front. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/channel.h"

/* Reads the counters of a thread that is new to us. If it was born after this time since boot, all that they
 * show belongs to the run. */
bool books_open(struct watched_thread *thread, uint64_t born_after_ns);
/* Forgets what has been counted so far. A launched command keeps the page faults of its start. */
void books_restart(struct watched_thread *thread, bool launched);

/* Reads the thread's times now. False if it is gone. */
bool books_read_times(struct watched_thread *thread);
/* Reads its other counters too. */
void books_read_all(struct watched_thread *thread);
void books_take_dispatch(const struct dispatch *dispatch);
/* If it has changed. */
void books_send(struct watched_thread *thread, struct outbox *outbox);
