/* Gives a run's samples their contexts: the process's title, the lock that the thread waits for, and those
 * that it holds while others wait. */
#pragma once

#include "aggregate/builder.h"
#include "sampler/sampler_client.h"

/* With `examines`, it also asks the target about the locks that the sampler's copies do not explain. Where
 * the profile keeps only `keep_ns` of the past, the limit of locks is for that long; with 0 it is for the
 * whole run. */
struct context_feed *context_feed_create(struct profile *profile, struct profile_builder *builder,
                                         bool examines, uint64_t keep_ns);
void context_feed_destroy(struct context_feed *feed);

/* For each observation, before its sample is added. Returns that sample's context. */
const struct stack_context *context_feed_observe(struct context_feed *feed, const struct session *session,
                                                 const struct session_thread *thread, enum state state);
void context_feed_end_thread(struct context_feed *feed, const struct session *session, uint32_t thread);
/* Whenever the session is up to date. Does next to nothing unless an examination is due. */
void context_feed_examine(struct context_feed *feed, const struct session *session);
/* Before the threads are updated at a checkpoint. */
void context_feed_settle(struct context_feed *feed, const struct session *session);
