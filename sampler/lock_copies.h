/* Copies the locks that threads wait for, so that the front can tell who holds them. The main loop does that
 * after the sample, so it adds nothing to a pause. A contended lock changes hands only by waking a waiter,
 * and so is copied only when one arrives or leaves. */
#pragma once

#include "sampler/sample_queue.h"
#include "sampler/socket_channel.h"

/* Zeroed at first. */
struct lock_copier {
    const struct sampled_process *process; /* of the last copy; only compared */
    struct lock_copy last;
    uint64_t missed_ns; /* when a wait last ended before its lock was copied */
};

/* Before the sample's observation is sent, which this marks. */
void lock_copies_send(struct lock_copier *copier, struct channel_writer *channel, struct raw_sample *sample);
/* How long after a tick the main loop should look at its samples. At the tick itself, it finds only those of
 * the tick before. */
uint64_t lock_copies_lag_ns(const struct lock_copier *copier, uint64_t now_ns);
/* Whether the thread of a blocked sample has not run since. */
bool raw_sample_is_current(const struct raw_sample *sample);
